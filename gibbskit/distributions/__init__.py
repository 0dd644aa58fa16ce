"""Probability distributions, independent of the variables that follow them."""
