"""Rendering the Jinja templates of the pages and of the exported tables."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import yaml

from ..io.atomic import replacing
from . import formatting

# The planner reruns the report when these files change.
READS = "templates/*"
# An underscore needs an escape only where it is not between two letters or digits.
MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
# TeX's default font encoding maps the last four characters to other glyphs.
LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "±": r"$\pm$",
    "²": "$^2$",
    "–": "--",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def escape_markdown(text: str) -> str:
    return MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(formatting=formatting, zip=zip)
    environment.filters.update(
        percent=formatting.percent,
        points=formatting.points,
        number=formatting.format_number,
        counted=formatting.counted,
        count="{:,}".format,
        markdown=escape_markdown,
        latex=escape_latex,
        yaml=lambda value: yaml.safe_dump(value, default_flow_style=None, allow_unicode=True),
    )
    return environment
