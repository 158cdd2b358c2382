"""The just-in-time model.

The engine knows only `JustInTimeModel`: `outputs`, `learn`, `unlearn`, `snapshot` and `restore`.
"""
