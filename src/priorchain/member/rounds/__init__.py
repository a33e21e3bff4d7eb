"""Taking part in a schema's rounds."""
