"""Logit schemas: the bank is a low-rank update of the output layer."""
