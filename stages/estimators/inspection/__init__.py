"""Model inspection: which inputs a model relies on, overall and for one prediction."""
