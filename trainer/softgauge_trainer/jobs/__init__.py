"""Whole trainings: one sensor, a fleet of them or a retraining, and the files that each leaves."""
