"""The ledger as queries show it, for the gRPC services and the explorer alike."""
