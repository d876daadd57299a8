"""Which cards are on show, and where."""
