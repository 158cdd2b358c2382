"""Rules that choose and align the rows that a model learns from."""
