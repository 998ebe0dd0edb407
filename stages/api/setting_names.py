"""Translating the setting names in a message for the interface that the user is calling.

The library names a setting as a study does, in backticks: `decimal`, or `quotes: false`. The
command line shows these as --decimal and --no-quotes, and Python shows `quotes=False`.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from ..errors import GraphmillError
from ..logs import filtering_log, warnings_once

# A user's own text is in quotes, so backticks within quotes are not the library's.
SETTING = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")|`(?P<key>[\w.]+)(?:: (?P<value>[^`]+))?`""")
# A position in the study that `init` or `fit` has inferred, which the user has never seen.
POSITION = re.compile(r"(?m)^(`targets`|(datasets|experiments)[.\[]\S*): ")
# The settings whose arguments have other names.
ARGUMENT_NAMES = {"edges.sheet": "edge_sheet", "outcomes": "outcome", "links": "link"}

# Formats a setting and its value, if it has one. Returns None if the interface lacks the setting.
SettingFormatter = Callable[[str, str | None], str | None]


def translate_settings(message: str, format_setting: SettingFormatter) -> str:
    return SETTING.sub(
        lambda m: (m["key"] and format_setting(m["key"], m["value"])) or m[0],
        POSITION.sub("", message),
    )


@contextmanager
def translating_errors(format_setting: SettingFormatter) -> Iterator[None]:
    """Translate the settings in errors and warnings, and show each warning only once."""
    try:
        with filtering_log(warnings_once(lambda text: translate_settings(text, format_setting))):
            yield
    except GraphmillError as error:
        error.args = (translate_settings(str(error), format_setting),)
        raise


def argument_formatter(names: Collection[str]) -> SettingFormatter:
    """Return the formatter for a Python function that has these keyword arguments."""

    def format_setting(key: str, value: str | None) -> str | None:
        if (key := ARGUMENT_NAMES.get(key, key)) not in names:
            return None
        if value is None:
            return f"`{key}`"
        if value.endswith("=FILE"):
            return f"`{key}={{{value.removesuffix('=FILE')!r}: frame}}`"
        return f"`{key}={value.title() if value in ('true', 'false') else repr(value)}`"

    return format_setting
