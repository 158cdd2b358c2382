import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def page(name):
    return (CHECKOUT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def first_cells(text):
    """What is quoted as code in the first column of the tables."""
    cells = re.findall(r"^\| (`.*?`) \|", text, re.MULTILINE)
    return [quoted for cell in cells for quoted in re.findall(r"`(.*?)`", cell)]
