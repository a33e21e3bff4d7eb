"""Differential privacy: how much noise a guarantee takes, and a durable record of what is spent."""
