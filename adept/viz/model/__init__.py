"""The numbers behind a picture: gradients by step, statistics and memory."""
