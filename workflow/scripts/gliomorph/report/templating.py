"""The Jinja environment of the report and the patient pages."""

import re
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from gliomorph import __version__
from gliomorph.core import text_format
from gliomorph.figures.registry import FORMATS
from gliomorph.report.flags import FLAG_DESCRIPTIONS
from gliomorph.report.scan_images import SCALE_BAR_MM

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


def _render_inline_code(text: str) -> Markup:
    """Return `text` escaped for HTML, with backtick spans as `<code>` elements."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def load_template(name: str) -> jinja2.Template:
    """Return the Jinja template `name`, with autoescaping and the shared filters."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "prose": _render_inline_code,
        "format_list": text_format.format_list,
        "format_count": text_format.format_count,
        "capitalise_first": text_format.capitalise_first,
        "g": "{:g}".format,
    }
    environment.globals |= {
        "version": __version__,
        "scale_bar_mm": SCALE_BAR_MM,
        "figure_formats": FORMATS,
        "flag_descriptions": FLAG_DESCRIPTIONS,
    }
    return environment.get_template(name)
