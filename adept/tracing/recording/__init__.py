"""Keeping what the engine did, as plain records."""
