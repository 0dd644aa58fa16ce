"""Spike-and-slab regression, with the coefficients integrated out of the indicators' updates."""
