"""Zadeh's extension: the values that trajectories from the inputs' cuts can reach."""
