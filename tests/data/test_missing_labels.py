"""Labels that may stand for a missing value."""

import pandas as pd
import pytest
from support.commands import graphmill as command
from support.questions import export, first_remedies

pytestmark = pytest.mark.usefixtures("folder")


def init(labels, *flags, succeeds=True):
    nodes = pd.DataFrame({"id": range(60), "region": labels * 20})
    export({"nodes": nodes, "edges": pd.DataFrame({"source": range(59), "target": range(1, 60)})})
    files = ("export/nodes.csv", "export/edges.csv")
    return command("init", *files, "--label", "region", "--force", *flags, succeeds=succeeds)


def test_na_among_short_codes_is_a_question():
    regions = ["EU", "NA", "AS"]
    question = init(regions, succeeds=False)
    assert "with 3 classes" in init(regions, *first_remedies(question))
    assert "--missing NA" in question
    assert "with 2 classes" in init(regions, "--missing", "NA")


@pytest.mark.parametrize("labels", [["YES", "NA", "NO"], ["east", "NA", "west"]])
def test_na_among_words_is_missing(labels):
    assert "with 2 classes" in init(labels)
