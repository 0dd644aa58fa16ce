"""The built-in conjugate families, one prior-likelihood pair per module."""
