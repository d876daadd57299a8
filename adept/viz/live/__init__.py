"""Watching a model train."""
