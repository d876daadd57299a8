"""Placing boxes and the lines between them, in rows that wrap. It knows nothing of tensors."""
