"""Reads and validates arrays, tables and labels from NumPy, pandas, polars, pyarrow and xarray."""
