"""Attack scenarios, and the rounds off the chain that they are compared with."""
