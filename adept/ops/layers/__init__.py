"""The ops behind `adept.nn`: each layer or loss is one node, as people think of it."""
