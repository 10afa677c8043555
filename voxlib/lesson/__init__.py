"""Notebook support: validated parameters, results, audio players, widgets and exercises."""
