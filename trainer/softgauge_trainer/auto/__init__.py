"""Stacking: the members of the default model, and their weights."""
