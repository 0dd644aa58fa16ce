"""Numerical routines with no dependency on models."""
