"""Top-k selection inside a kernel."""

import numpy as np

from .jit import inlined


@inlined
def keep_best(nodes: np.ndarray, scores: np.ndarray, best: np.ndarray) -> None:
    """Fill `best`, all −1 at first, with the nodes of highest score. A tie goes to the earlier."""
    for node in nodes:
        place = len(best)
        while place > 0 and (best[place - 1] < 0 or scores[best[place - 1]] < scores[node]):
            place -= 1
            if place + 1 < len(best):
                best[place + 1] = best[place]
        if place < len(best):
            best[place] = node
