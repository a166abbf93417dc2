"""Fills the templates. Each page carries its style and script, so no file needs a route."""

import hashlib
from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ecorad_node import __version__
from ecorad_node.console import wording
from ecorad_node.web.guard import CONSOLE

TEMPLATES = Path(__file__).parent / "templates"
STYLE, SCRIPT = ((TEMPLATES / name).read_text("utf-8") for name in ("console.css", "console.js"))
REVIEW_STYLE = (TEMPLATES / "review/review.css").read_text("utf-8")
REVIEW_SCRIPT = "\n".join(
    (TEMPLATES / f"review/{name}.js").read_text("utf-8")
    for name in ("outline", "node", "view", "tools", "panel", "page")
)


def _allowed(*sources: str) -> str:
    digests = (hashlib.sha256(each.encode()).digest() for each in sources)
    return " ".join(f"'sha256-{b64encode(each).decode()}'" for each in digests)


HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {_allowed(STYLE, REVIEW_STYLE)}; "
        f"script-src {_allowed(SCRIPT, REVIEW_SCRIPT)}; "
        "img-src 'self' data:; font-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}

_JINJA = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_JINJA.filters.update(wording.FILTERS)
_JINJA.globals.update(
    root=CONSOLE, version=__version__, style=Markup(STYLE), script=Markup(SCRIPT), words=wording
)
_JINJA.globals.update(review_style=Markup(REVIEW_STYLE), review_script=Markup(REVIEW_SCRIPT))


def render(template: str, **values: Any) -> str:
    return _JINJA.get_template(f"{template}.html").render(values)
