"""Filling in the templates of the pages and of the exported tables."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import yaml

from ..io.atomic import replacing
from . import words

# The planner reruns the report when these files change.
READS = "templates/*"
# An underscore needs an escape only where it is not between two letters or digits.
MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
# TeX's default font has other glyphs in the places of the last four.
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


def markdown(text: str) -> str:
    """Escape the text for a Markdown table."""
    return MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def latex(text: str) -> str:
    """Escape the text for LaTeX."""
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
    environment.globals.update(words=words)
    environment.filters.update(
        percent=words.percent,
        points=words.points,
        figure=words.figure,
        counted=words.counted,
        count="{:,}".format,
        markdown=markdown,
        latex=latex,
        yaml=lambda value: yaml.safe_dump(value, default_flow_style=None, allow_unicode=True),
    )
    return environment
