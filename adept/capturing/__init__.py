"""From the running engine to records: `logs` keep what it does, and `freezing` makes a Pass."""
