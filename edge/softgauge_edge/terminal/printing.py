"""Names and messages come from files and servers, and must not steer the terminal."""


def printable(line: str) -> str:
    r"""
    >>> printable("two\nlines\x1b")
    'two lines'
    """
    return "".join(c if c.isprintable() else " " for c in line).rstrip()
