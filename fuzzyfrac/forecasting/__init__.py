"""Forecasts of real series, with the memory run over their observed past."""
