"""The kinds of target, each with its loss, metrics, calibration and output columns."""
