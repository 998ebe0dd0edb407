"""The cache of parsed modules never hides an edit."""

import shutil

import pytest
from support.studies import ROOT, command

DIGEST = "from graphmill.study.code_digest import *; print(code_digest('manifest'), CACHE_FILE)"


@pytest.mark.slow
def test_the_digest_follows_the_code_whatever_the_cache_holds(folder):
    package = folder / "graphmill"
    shutil.copytree(ROOT / "stages", package, ignore=shutil.ignore_patterns("__pycache__"))

    def digest_after(addition=""):
        with (package / "io/atomic.py").open("a") as source:
            source.write(addition)
        digest, cache = command("python", "-c", DIGEST, PYTHONPATH=str(folder)).split()
        return digest, folder / cache

    first, cache = digest_after()
    assert cache in package.rglob("*.json")
    assert digest_after()[0] == digest_after("# a comment\n")[0] == first
    edited, _ = digest_after("EDITED = 1\n")
    assert edited != first
    cache.write_text("damaged")
    assert digest_after()[0] == edited
