"""Records as examples of tokens, packed into batches and run through a model."""
