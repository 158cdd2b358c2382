"""Samples in, estimates out. Nothing here does I/O or reads a clock.

Every stage takes a block of ticks x channels and carries its state, so any chunking of a history gives the
same estimates. The gateway, `predict` and training all run this code. Start reading at `core`.
"""
