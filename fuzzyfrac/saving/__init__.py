"""Models and forecasters as JSON. Loading builds them from plain data, and runs no code."""
