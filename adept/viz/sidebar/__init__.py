"""What stands beside the drawing: the outline of the whole model, and its parameters."""
