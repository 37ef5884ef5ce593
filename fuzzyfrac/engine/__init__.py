"""The engine: it runs a program under fractional memory, on plain arrays."""
