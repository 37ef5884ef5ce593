"""Many runs over a grid or a design of parameters."""
