"""The tables of features that boosted trees learn from, one for each kind of data."""
