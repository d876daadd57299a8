"""Source lines and names for what was recorded, worked out when someone looks."""
