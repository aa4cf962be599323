"""Marks models and steps in a trace, and gives the rows of a report to pandas.

The markers do nothing unless the program runs under the shim, so they can stay in the code.
"""

from cudnntrace._markers import is_tracing, model, step
from cudnntrace._report import load, rows

__all__ = ["is_tracing", "load", "model", "rows", "step"]
