"""A pass as a table, the forward trace beside the backward one, in several formats."""
