"""What a row means, and how an operation acts on it: one module for each answer."""
