"""Numerical methods that know nothing of sensors: folds, optimisers, and statistics of series."""
