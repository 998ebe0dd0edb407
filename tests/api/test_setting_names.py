"""Each interface names a setting in its own way, and only the command line names flags."""

import ast
import re

import pandas as pd
import pytest
from support.commands import graphmill as command
from support.studies import ROOT
from support.tables import shop, write

import graphmill

pytestmark = pytest.mark.usefixtures("folder")


def test_the_command_names_a_flag_and_python_an_argument():
    nodes, edges = shop()
    nodes["label"] = [-1, 0, 1, 2] * 50
    tables = write("nodes.csv", nodes), write("edges.csv", edges)
    with pytest.raises(graphmill.GraphmillError, match=r"give `missing='-1'`\."):
        graphmill.fit(nodes, edges, label="label")
    assert "give --missing=-1." in command("init", *tables, "--label", "label", succeeds=False)


def test_a_users_backticks_stay_as_they_are():
    nodes, edges = shop()
    edges = pd.concat([edges, pd.DataFrame({"source": ["`id`"], "target": ["n1"]})])
    tables = write("nodes.csv", nodes), write("edges.csv", edges)
    printed = command("init", *tables, "--label", "label", succeeds=False)
    assert "'`id`' is not an id" in printed
    assert "give --unknown-nodes add" in printed


def test_the_library_names_no_flag_of_the_command_line():
    flags = set()
    for name in ("init", "predict", "recommend", "explain"):
        flags |= set(re.findall(r"--[a-z][a-z-]+", command(name, "--help")))
    assert {"--label", "--unknown-nodes", "--pairs"} <= flags
    named = [
        (path.name, flag)
        for path in (ROOT / "stages").rglob("*.py")
        if path.parent.name != "api"
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for flag in flags.intersection(re.findall(r"--[a-z][a-z-]+", node.value))
    ]
    assert named == []
