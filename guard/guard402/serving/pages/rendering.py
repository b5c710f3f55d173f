"""The Jinja2 environment in which every page is rendered."""

import base64
import hashlib
from datetime import UTC, datetime, tzinfo
from functools import cache
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from guard402.model.money import dollars
from guard402.model.networks import network_name
from guard402.model.text import printable
from guard402.model.times import iso, utc
from guard402.serving.pages.charts import bar_geometry, price_geometry, price_points

_HERE = "guard402.serving.pages"


@cache
def environment(*packages: str) -> Environment:
    """Returns the environment that sees the `templates` folder of each package, and then ours."""
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, _HERE)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    pages.filters.update(dollars=dollars, time=_time, iso=iso, network=network_name)
    pages.globals.update(
        bar_geometry=bar_geometry, price_geometry=price_geometry, price_points=price_points
    )
    return pages


@cache
def stylesheet(name: str = "base.css") -> str:
    return files(_HERE).joinpath(name).read_text("utf-8")


def saved_page(package: str, template: str, /, **values: object) -> str:
    """Renders a template that extends `saved.html`, as one file with no script and no request."""
    css = stylesheet() + stylesheet("saved.css")
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    page = environment(package).get_template(template)
    return page.render(values, stylesheet=Markup(css), stylesheet_sha256=digest)


def _shown(value: object) -> str:
    """Spells out the control and bidi characters in every value that a template prints."""
    if isinstance(value, Markup):  # A template may have joined a seller's text into it.
        return Markup("\n".join(map(printable, value.split("\n"))))
    return "-" if value is None else printable(str(value))


def _time(moment: float | datetime | None, zone: tzinfo = UTC) -> str:
    if moment is None:
        return "-"
    when = moment if isinstance(moment, datetime) else utc(moment)
    return when.astimezone(zone).strftime("%Y-%m-%d %H:%M %Z")
