"""Functions that work along dimensions."""
