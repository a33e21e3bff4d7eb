"""Priors that some other method made."""
