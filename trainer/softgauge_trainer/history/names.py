"""Tag names as people type them, and the units written beside them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

_BRACKETED = re.compile(r"(.*?)\s*[(\[（【]([^()\[\]（）【】]{1,20})[)\]）】]")
_SYMBOL = (
    r"(?:[kmg]?(?:wh?|var?|j|cal|hz|pa)|[kmµμun]?(?:g|m|l|v|a|s|mol)|[kns]{1,2}m|[cd]m|hpa|m?bar[ag]?|k?t"
    r"|%|‰|°[cfk]?|deg ?[cfk]?|[cfk]|h|hr|min|sec|d|day|pp[mb]v?d?|rpm|r|psi[ag]?|k?lbs?|[km]pph|gpm"
    r"|[ska]?cf[mh]|tph|tons?|(?:mm)?btu|(?:mm|in) ?(?:hg|h2o|wc)|in|ft|ph|ntu|pct|percent|vol|wt|mwe"
    r"|volts?|amps?|celsius|tonnes?|1|吨|小时|度|秒|分钟|兆瓦)\^?[23]?"
)
_UNIT = re.compile(rf"(?!1$){_SYMBOL}(?:[/·*. -]?%|(?:[/·*. -]|(?<=%)){_SYMBOL})*", re.IGNORECASE)
_POWERS = {"µ": -6, "μ": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9}
_PREFIXED = re.compile(r"([µμmkMG]?)((?:Wh?|VA?|[Vv][Aa]r|A|J|Hz|Pa|bar|g|L|s)(?:/.+)?)")


def unpadded(cell: str) -> str:
    """A name without enclosing quotes, control characters or runs of spaces, and with its accents composed.

    >>> unpadded(' "Unit  load" '), unpadded('Mill "A"')
    ('Unit load', 'Mill "A"')
    """
    spaced = re.sub(r"[\x00-\x1f\u200b\ufeff]", " ", unicodedata.normalize("NFC", cell))
    return " ".join(re.sub(r'^"+([^"]*)"*$', r"\1", spaced.strip()).split())


def fold(name: str) -> str:
    """What is left of a name without case, spaces and underscores.

    >>> fold(" NOx_out "), fold("ＮＯＸ out")
    ('noxout', 'noxout')
    """
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(unicodedata.normalize("NFKC", text).strip()))


def with_other_prefixes(unit: str) -> dict[str, float]:
    """The unit under each SI prefix, with what one of that is in `unit`.

    >>> with_other_prefixes("kW")["MW"], with_other_prefixes("t/h")
    (1000.0, {'t/h': 1.0})
    """
    if not (match := _PREFIXED.fullmatch(unit)):
        return {unit: 1.0} if unit else {}
    return {prefix + match[2]: 10.0 ** (power - _POWERS[match[1]]) for prefix, power in _POWERS.items()}


def split_unit(header: str) -> tuple[str, str | None]:
    """The header without a unit in brackets at its end, and that unit.

    >>> split_unit("Load [MW]"), split_unit("NOx(GT2)")
    (('Load', 'MW'), ('NOx(GT2)', None))
    """
    match = _BRACKETED.fullmatch(header)
    return (match[1], match[2].strip()) if match and is_unit(match[2]) else (header, None)


def stem_of(header: str) -> str:
    """The tag that a header such as `NOx.Value (ppm)` is of, folded."""
    return fold(re.sub(r"(?i)[\W_]+(?:valuey?|val|pv)$", "", split_unit(header)[0]))


def begins_with(header: str, stem: str) -> bool:
    """Whether the header's first words, folded, are the stem.

    >>> begins_with("CO raw", "co"), begins_with("CO实测值", "co"), begins_with("CO2 raw", "co")
    (True, True, False)
    """
    return any(fold(header[: edge.start()]) == stem for edge in re.finditer("[^A-Za-z0-9]", header))


def before_colon(header: str) -> str:
    return re.split("[:：]", header, maxsplit=1)[0].strip()


def short_names(headers: Sequence[str]) -> list[str]:
    """`TAG:description(unit)` is called TAG, and a repeat of it TAG_2. `UNIT1:NOX` stays whole."""
    alike: dict[str, list[str]] = {}
    for header in headers:
        alike.setdefault(before_colon(header), []).append(header)
    names: dict[str, str] = {}
    for tag, (first, *later) in alike.items():
        described = re.search(r"[^!-~]", first[len(tag) + 1 :]) or split_unit(first)[1]
        coded = re.fullmatch(r"[!-~]+", tag) and not re.fullmatch(r"[A-Z]?[a-z]+", tag)
        if described and coded and all(header.startswith(first) for header in later):
            names |= {first: tag} | {header: f"{tag}_{number}" for number, header in enumerate(later, 2)}
    return [names.get(header, header) for header in headers]


def short_forms(name: str) -> Iterator[str]:
    """The shorter ways to say a name, folded."""
    yield fold(split_unit(name)[0])
    yield fold(before_colon(name))
    bare, _, last = name.rpartition(" ")
    if is_unit(last) and not re.fullmatch("[A-Za-z]", last):
        yield fold(bare)


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
