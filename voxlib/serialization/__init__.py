"""Saved models: the archive format, and the schema of each kind of model."""
