"""numba reads NUMBA_BOUNDSCHECK as it loads, so the properties need a process of their own."""

from pathlib import Path

import pytest
from support.studies import ROOT, command

pytestmark = pytest.mark.slow


def test_the_properties_hold_with_bounds_checks_on():
    folder = Path(__file__).with_name("bounded")
    # Optimising the kernels would take far longer than these small graphs do.
    variables = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_LOOP_VECTORIZE": "0"}
    output = command("pytest", "-q", "-p", "no:cacheprovider", folder, cwd=ROOT, **variables)
    assert " passed" in output
