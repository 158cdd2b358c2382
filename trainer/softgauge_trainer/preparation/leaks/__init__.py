"""Target leakage: tags that the plant computes from the target's own reading, or that come with it."""

from softgauge_trainer.preparation.leaks.sample import SAME_SAMPLE, of_the_same_sample
from softgauge_trainer.preparation.leaks.signs import find_leaks

__all__ = ["SAME_SAMPLE", "find_leaks", "of_the_same_sample"]
