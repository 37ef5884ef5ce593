"""Fitting a model to tables of measurements, with errors."""
