"""The kinds of objective, each with its loss, metrics, calibration and output columns."""
