"""docs/extending.md, followed in a copy of the package."""

import re
import shutil

from support.studies import ROOT, command, results


def test_a_model_a_sampler_and_a_data_set_take_one_file_each(folder, mirror):
    package = folder / "copy/graphmill"
    shutil.copytree(ROOT / "stages", package)
    shutil.copytree(ROOT / "workflow", package / "workflow")
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    steps = re.findall(r"(?:Write|end of) `(\S+)`.*?```\w+\n(.*?)```", page, re.DOTALL)
    assert len(steps) == 4
    for path, text in steps:
        with (folder / path.replace("stages", str(package))).open("a", encoding="utf-8") as file:
            file.write(text)
    command("graphmill", "run", "new.yaml", PYTHONPATH=str(package.parent), GRAPHMILL_MIRROR=mirror)
    found = [(r["dataset"], r["model"], r["sampler"], r["variant"]) for r in results("new")]
    assert found == [("texas-folds", "neighbours", "dropedge", "chance=0.8")] * 2
    assert all(float(row["validation"]) > 0.4 for row in results("new"))
