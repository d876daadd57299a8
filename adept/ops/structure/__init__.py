"""Ops that pick, write and rearrange elements without computing on them."""
