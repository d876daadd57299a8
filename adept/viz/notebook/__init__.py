"""What `%load_ext adept` adds to IPython."""
