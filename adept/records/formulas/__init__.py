"""Formulas as small trees: read from an op's template, simplified, and written out."""
