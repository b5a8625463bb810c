"""The one HTML page. A report carries its data inside; the dashboard asks for it."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from string import Template

import msgspec

from yielory.cia.serving.dashboard.picture import Picture

_STATIC = Path(__file__).parent / "static"
_SCRIPTS = ("elements.js", "charts.js", "answer.js", "islands.js", "lists.js", "app.js")
_PLOTLY = "plotly/package_data/plotly.min.js"


def render(pictures: Sequence[Picture] | None = None) -> bytes:
    """A report of these pictures or, without any, the dashboard."""
    plotly = Path(str(distribution("plotly").locate_file(_PLOTLY))).read_bytes()
    script = "\n".join(_read(name) for name in _SCRIPTS)
    # The browser runs these two scripts and no other, and lets them reach nothing but the CIA.
    policy = (
        f"default-src 'none'; script-src {_digest(plotly)} {_digest(script.encode())}; "
        "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = Template(_read("page.html")).substitute(
        policy=policy if pictures is not None else f"{policy}; connect-src 'self'",
        style=_read("style.css"),
        # Packed, it takes 2 MB and not 5.
        plotly=base64.b64encode(gzip.compress(plotly, compresslevel=3, mtime=0)).decode(),
        script=script,
        # With no "<" left in it, users' text cannot close the element that holds it.
        data=msgspec.json.encode(pictures).decode().replace("<", r"\u003c"),
    )
    return page.encode()


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _digest(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"
