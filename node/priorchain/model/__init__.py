"""Reading text with a language model, and fitting and scoring priors on what it read."""
