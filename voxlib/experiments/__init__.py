"""Protocols: a corpus and plain callables in, tidy tables out."""
