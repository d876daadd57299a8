"""`steps="lines"`: a second Pass, each of whose calls stands for a line or a scope of the first."""
