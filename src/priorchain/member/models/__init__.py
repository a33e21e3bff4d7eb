"""Base models: loading one, and making sure that it is the schema's."""
