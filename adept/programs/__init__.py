"""A recording as a program: its stages, its listing and its replay."""
