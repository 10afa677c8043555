"""Exercise checks, one module per notebook, each named after the answer's variable.

The source contains the solutions.
"""
