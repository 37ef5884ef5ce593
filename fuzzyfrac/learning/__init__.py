"""Derivatives by the parameters, and training."""
