"""Feature extraction: from samples to arrays with one row per frame."""
