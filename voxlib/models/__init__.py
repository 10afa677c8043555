"""Estimators on NumPy arrays."""
