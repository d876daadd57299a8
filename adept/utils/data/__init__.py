"""Datasets, and loading them in batches."""
