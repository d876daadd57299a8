"""The explanations under the graph."""
