"""Designing a schema, and recording it on a chain."""
