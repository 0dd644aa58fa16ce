"""Saved runs and their file format."""
