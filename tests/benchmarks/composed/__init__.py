"""Composed models, timed in gibbskit, PyMC with nutpie, and JAGS."""
