"""Evaluating a saved model on later data: its scores, its calibration and the drift of columns."""
