"""Small models for the tests of `evaluate`."""

import graphmill

TREES = {"name": "trees", "rounds": 15, "learning_rate": 0.2}


def fit(entry, model=TREES, task=None, **experiment):
    """Fit one model on a data set, as a study describes both."""
    experiment |= {"datasets": ["d"], "models": [model]}
    entry = entry | ({"task": task} if task else {})
    study = {"seeds": 1, "datasets": {"d": entry}, "experiments": [experiment]}
    return graphmill.fit(study=study, progress=False)


def scores(evaluation, column="value"):
    return evaluation.scores.set_index("metric")[column]
