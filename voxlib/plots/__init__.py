"""Plotting functions. Most take tables or arrays and an optional `ax`, and return the axes.

As in Matplotlib, a function is named after the plot that it draws. Importing this package sets
Matplotlib's style.
"""

from voxlib.plots.style import apply_style

apply_style()
