"""Running `graphmill init` on linked tables, and answering its questions as a user would."""

import re
import shlex
from pathlib import Path

import yaml

from .commands import graphmill

FLAG_WITH_VALUE = r"--[a-z-]+ ('[^']*'|[^\s,]*[^\s,.])"


def export(tables, folder="export"):
    Path(folder).mkdir(exist_ok=True)
    for name, frame in tables.items():
        frame.to_csv(f"{folder}/{name}.csv", index=False)
    return folder


def init(source, *flags, succeeds=True):
    return graphmill("init", "--tables", source, "--force", *flags, succeeds=succeeds)


def init_tables(tables, *flags, succeeds=True):
    """Export frames by their names, and run `init` on that folder."""
    return init(export(tables), *flags, succeeds=succeeds)


def first_remedies(output):
    """Return the first flag that each question suggests, as the words to paste."""
    questions = re.split(r"\n\d+\. ", output[output.rindex("Error: ") :])
    remedies = (re.search(FLAG_WITH_VALUE, question) for question in questions)
    return [word for remedy in remedies if remedy for word in shlex.split(remedy[0])]


def init_twice(source, *flags):
    """Run `init`, and run it again with its own remedies. Return its questions."""
    questions = init(source, *flags, succeeds=False)
    init(source, *flags, *first_remedies(questions))
    return questions


def written_dataset():
    (dataset,) = yaml.safe_load(Path("study.yaml").read_bytes())["datasets"].values()
    return dataset


def written_tables():
    """Return the written study's node tables by their types."""
    return {table["type"]: table for table in written_dataset()["nodes"]}


def written(key):
    """Return a setting of the written study, for each table that has it."""
    return {name: table[key] for name, table in written_tables().items() if key in table}


def written_links():
    """Return each foreign key as TABLE.COLUMN=TABLE."""
    tables = written("links").items()
    return {f"{name}.{key}={parent}" for name, links in tables for key, parent in links.items()}
