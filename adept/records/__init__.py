"""A backward pass as plain records: all that the viewer and the diagnoses read.

Start with `passes.py`. Nothing here knows the engine, so anything that fills them can be shown.
"""
