"""Caputo differential equations, solved by adaptive collocation at seven Radau nodes."""
