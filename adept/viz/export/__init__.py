"""The file formats that a figure can take."""
