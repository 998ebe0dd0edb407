"""Boosting loads neither scikit-learn nor pandas, and leaves the caller's LightGBM complete."""

import subprocess
import sys

SCRIPT = """
import sys
import numpy as np
from graphmill.estimators.lightgbm_import import lightgbm as private

x = np.random.default_rng(0).random((200, 3))
stop = [private.early_stopping(3, verbose=False)]
data = private.Dataset(x, x[:, 0])
ours = private.train({"verbosity": -1}, data, 20, [data.create_valid(x, x[:, 0])], callbacks=stop)
assert not {"sklearn", "pandas", "lightgbm"} & sys.modules.keys()

import lightgbm, sklearn.base
theirs = lightgbm.LGBMRegressor(n_estimators=20, verbosity=-1).fit(x, x[:, 0])
assert isinstance(theirs, sklearn.base.RegressorMixin)
np.testing.assert_array_equal(ours.predict(x), theirs.predict(x))
"""


def test_the_private_copy_is_light_and_gives_the_same_model():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
