"""What a bank gains on a text, and how sure that is."""
