"""TEMPORARY until the other owners' imports are switched."""

from ..encoders.base import ScalarEncoder  # noqa
from ..encoders.category import CategoryEncoder  # noqa
from ..encoders.date import PERIODS, DateEncoder  # noqa
from ..encoders.number import NumberEncoder  # noqa
from ..encoders.registry import Encoder  # noqa
