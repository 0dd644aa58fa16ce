"""Latent variables that belong to one observed row: how to find them and integrate them out."""
