"""Exponential back-off."""


class Backoff:
    """
    >>> pauses = Backoff(2, 5)
    >>> [pauses.fail(now=100) for _ in range(3)]
    [102, 104, 105]
    """

    def __init__(self, first: float, last: float) -> None:
        self._first, self._last = first, last
        self.reset()

    def fail(self, now: float) -> float:
        self.until: float = now + self.pause
        self.pause: float = min(2 * self.pause, self._last)
        return self.until

    def reset(self) -> None:
        self.until, self.pause = 0.0, self._first
