"""Kernel selection, chain initialization and execution."""
