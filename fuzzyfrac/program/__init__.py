"""From a Python function to a graph, and from a graph to a program that kernels interpret."""

from . import array_functions  # noqa: F401 (teaches traced arrays NumPy's functions)
