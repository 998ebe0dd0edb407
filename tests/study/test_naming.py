"""The names under which studies are stored."""

import shutil
from pathlib import Path

import pytest
from support.studies import SMALL, plan_of, run_plan, write_study

from graphmill.errors import GraphmillError
from graphmill.study.naming import shipped_studies
from graphmill.study.plan import Plan
from graphmill.study.resolve import study_from


def stored_as(path):
    """The name that a study at this path takes, and holds from then on."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (name,) = run_plan(plan_of(write_study(path, models=["mlp"])), "manifest").names
    return name


def test_studies_of_one_name_are_told_apart_and_keep_their_names(folder):
    files = ["a/study.yaml", "study.yaml", "b/study.yaml", "b/study.yml", "c/b/study.yaml"]
    names = list(map(stored_as, files))
    assert [names[0], *names[2:]] == ["study", "b-study", "b-study-2", "b-study-3"]
    assert len(set(names)) == len(files)
    Path(files[0]).unlink()
    assert list(map(stored_as, files[1:])) == names[1:]


def test_a_study_is_the_same_by_any_path_and_after_a_move(folder):
    assert stored_as("study.yaml") == "study"
    Path("link").symlink_to(".")
    assert stored_as(folder / "link/study.yaml") == "study"
    Path("study.yaml").unlink()
    assert stored_as("moved/study.yaml") == "study"


def test_a_report_keeps_its_name_after_data_is_deleted(folder):
    stored_as("study.yaml")
    Path("reports/study").mkdir(parents=True)
    shutil.rmtree("data")
    assert stored_as("other/study.yaml") == "other-study"


def test_a_study_from_memory_and_a_file_do_not_replace_each_other(folder):
    def in_memory():
        experiment = {"datasets": ["small"], "models": ["mlp"]}
        study = study_from({"datasets": {"small": SMALL}, "experiments": [experiment]}, {})
        return run_plan(Plan([study]), "manifest").names[0]

    assert [in_memory(), stored_as("a/fit.yaml"), in_memory()] == ["fit", "a-fit", "fit"]
    shutil.rmtree("data")
    assert [stored_as("fit.yaml"), in_memory(), in_memory()] == ["fit", "python-fit", "python-fit"]


def test_a_shipped_study_and_a_users_do_not_replace_each_other(folder):
    stored_as("demo.yaml")
    with pytest.raises(GraphmillError, match=r"holds the results of \S*demo\.yaml"):
        plan_of(shipped_studies()["demo"])
    shutil.rmtree("data")
    run_plan(plan_of(shipped_studies()["demo"]), "manifest")
    assert stored_as("mine/demo.yaml") == "mine-demo"


@pytest.mark.parametrize(
    "stem", [".hidden", "a{b}", "a<b>", "two\nlines", "\udcff", "long" * 55, "index.html"]
)
def test_a_name_that_cannot_be_a_reports_is_refused(folder, stem):
    with pytest.raises(GraphmillError, match="a study's name may not"):
        stored_as(f"{stem}.yaml")
