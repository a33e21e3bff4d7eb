"""Rounds in one process, on a ledger or without, for the demo, the lab, benchmarks and tests."""
