"""Models, and their way from NumPy code to a program for the engine."""
