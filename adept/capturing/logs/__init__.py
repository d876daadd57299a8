"""Keeping what the engine does, as it does it."""
