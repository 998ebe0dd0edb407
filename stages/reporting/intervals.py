"""The test coverage of a regression's intervals."""

from ..storage.artifact import Metadata
from .formatting import counted, format_amount, points


def describe_intervals(intervals: Metadata, is_forecast: bool) -> str:
    """Describe the stored fields of a saved model's `Intervals`."""
    examples = counted(intervals["n_tested"], "test example")
    if intervals["test_width"] is None:
        return f"With {examples}, there are too few to measure the 90 % prediction intervals."
    text = (
        f"The 90 % prediction intervals cover {points(intervals['test_coverage'])} % of the "
        f"{examples}, at a median width of {format_amount(intervals['test_width'])}. For this "
        "figure, each was calibrated on other test examples"
    )
    if is_forecast:
        return f"{text}, and on earlier ones if there were any. Drift can lower later coverage."
    return f"{text}."
