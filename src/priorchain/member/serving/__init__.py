"""A bank that the network agreed on, put to use."""
