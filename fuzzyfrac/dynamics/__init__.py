"""What a model does in the long run: its equilibria, their stability, and chaos."""
