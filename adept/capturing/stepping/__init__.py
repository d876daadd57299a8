"""A backward pass one step at a time: pausing it, and checking a step."""
