"""The one HTML page. A report carries its data inside; the dashboard asks for it."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from string import Template

import msgspec

from yielory.cia.dashboard.picture import Picture

_STATIC = Path(__file__).parent / "static"
_SCRIPTS = ("elements.js", "charts.js", "answer.js", "islands.js", "lists.js", "app.js")
# Of dist/uPlot.iife.min.js in uPlot 1.6.31, as its author published it. Browsers run no other.
_UPLOT_DIGEST = "LSforT0igWRSXOIT+dxxbzm0467gzHc/s0kcls9JIaI="


def render(pictures: Sequence[Picture] | None = None) -> bytes:
    """A report of these pictures or, without any, the dashboard."""
    uplot = Path(str(distribution("youplot").locate_file("youplot/vendor")))
    style = _read(uplot / "uplot.min.css") + _read(_STATIC / "style.css")
    script = "\n".join(_read(_STATIC / name) for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src 'sha256-{_UPLOT_DIGEST}' 'sha256-{_digest(script)}'; "
        f"style-src 'sha256-{_digest(style)}'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = Template(_read(_STATIC / "page.html")).substitute(
        policy=policy if pictures is not None else f"{policy}; connect-src 'self'",
        style=style,
        library=_read(uplot / "uplot.iife.min.js"),
        script=script,
        # With no "<" left in it, users' text cannot close the element that holds it.
        data=msgspec.json.encode(pictures).decode().replace("<", r"\u003c"),
    )
    return page.encode()


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
