"""Plant values in. `source` is what the service asks of one, and each protocol has a folder."""
