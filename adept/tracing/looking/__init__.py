"""The records behind one tensor, as the viewer and the diagnoses read them."""
