"""Pages from their templates, with the styles, scripts and plotting library inside them."""

from importlib import metadata, resources
from typing import Any

import jinja2
from markupsafe import Markup

from softgauge_trainer.report import words

PAGE_FILES = jinja2.ChoiceLoader(
    [
        jinja2.PackageLoader(package, "page")
        for package in ("softgauge_trainer.report", "softgauge_edge.status")
    ]
)
FILTERS: dict[str, Any] = {
    "number": words.number,
    "limit": lambda value: words.number(value and round(value, 8), 4),
    "mean_error": words.mean_error,
    "unit_beside": words.unit_beside,
    "amount": words.amount,
    "percent": words.percent,
    "span": words.span,
    "listed": words.listed,
    "counted": words.counted,
    "thousands": "{:,.0f}".format,
    "reversal_words": words.reversal_words,
    "zone_name": words.zone_name,
}
_PAGES = jinja2.Environment(
    loader=PAGE_FILES, autoescape=True, undefined=jinja2.StrictUndefined, lstrip_blocks=True
)
_PAGES.filters |= FILTERS
_PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def fill(template: str, **values: Any) -> str:
    """`template` is a file of `page/` that extends `page.html`."""
    library = resources.files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")
    return _PAGES.get_template(template).render(
        values, version=metadata.version("softgauge"), library=Markup(library)
    )
