"""Estimates out. `sink` is what the service asks of an output, and each protocol has a folder."""
