"""Checking gradients that someone derived by hand."""
