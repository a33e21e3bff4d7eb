"""What a node runs: the state machine, its engines, gRPC, the explorer, and local networks."""
