"""Op definitions, one family a file: forward, derivative and formula side by side."""
