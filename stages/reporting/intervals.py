"""The test coverage of a regression's intervals, from its table of predictions."""

from pathlib import Path

import numpy as np
from pyarrow import parquet

from .formatting import counted, format_amount, points


def describe_intervals(path: Path, is_forecast: bool) -> str:
    """Say how often the test examples' intervals, which are out of sample, hold their labels."""
    if "lower" not in parquet.read_schema(path).names:
        return ""
    names = ["lower", "upper", "label"]
    table = parquet.read_table(path, columns=names, filters=[("split", "==", "test")])
    lower, upper, labels = (table[name].to_numpy() for name in names)
    examples = counted(len(table), "test example")
    if not len(table) or np.isinf(width := np.median(upper - lower)):
        return f"The 90 % prediction intervals are unbounded, because there are only {examples}."
    coverage = np.mean((lower <= labels) & (labels <= upper))
    text = (
        f"The 90 % prediction intervals cover {points(coverage)} % of the {examples}, at a median "
        f"width of {format_amount(width)}. Each was calibrated on other test examples"
    )
    if is_forecast:
        return f"{text}, and on earlier ones if there were any. Drift can lower later coverage."
    return f"{text}."
