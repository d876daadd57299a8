"""Exporting with `dynamic_axes`. Start with `export`."""
