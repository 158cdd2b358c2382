"""Target leakage: tags that the plant computes from the target's own reading."""

from softgauge_trainer.preparation.leaks.signs import find_leaks

__all__ = ["find_leaks"]
