"""Working out which turn of which `for`, `while` or comprehension each op ran in."""
