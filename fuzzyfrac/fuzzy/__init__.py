"""Fuzzy numbers."""
