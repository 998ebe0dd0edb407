"""The result of the leakage audit, which a graph keeps for the report."""

from ..settings.strict import Record


class AuditResult(Record):
    """The result of the audit. A column is named `TABLE.COLUMN`.

    leaks:      the evidence against each table and column that was excluded
    trusted:    the same for those that were kept because the user trusts them
    unverified: by table, the feature columns that may have been written after the prediction time
    strong:     those of them that predict the label strongly by themselves, the strongest first
    edge_leaks: in a saved graph, the evidence against columns if a task holds out edges
    n_copies:   the number of labelled rows that duplicate another, and share its part of the split
    """

    leaks: dict[str, str] = {}
    trusted: dict[str, str] = {}
    unverified: dict[str, list[str]] = {}
    strong: list[str] = []
    edge_leaks: dict[str, str] = {}
    n_copies: int = 0
