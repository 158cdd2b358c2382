"""The loop study: what a loop on the sensor would save, and what it did. Start at `study.py`."""
