"""How things read and look, wherever they are shown: markup, colours, numbers, progress."""
