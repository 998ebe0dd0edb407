"""Counter-based random numbers, by SplitMix64 (Steele et al. 2014) of a PRNG key and a counter.

There is no shared state, so a draw is the same on any thread and in any order.
"""

import numpy as np

from .jit import inlined


def key_of(*numbers: int | np.uint64) -> np.uint64:
    """Derive a PRNG key from a tuple of integers, such as (seed, epoch, step)."""
    # SeedSequence pads with zeros, so without the length (1, 0) would repeat (1,).
    entropy = [len(numbers), *map(int, numbers)]
    return np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]


@inlined
def mix(key: np.uint64, counter: int) -> np.uint64:
    """Return 64 random bits for a counter. They can be used as the key of another stream."""
    z = key + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def uniform(key: np.uint64, counter: int) -> float:
    """Draw a float uniformly from [0, 1)."""
    return np.float64(np.int64(mix(key, counter) >> np.uint64(11))) * 2.0**-53


@inlined
def randint(key: np.uint64, counter: int, bound: int) -> int:
    """Draw an integer uniformly from [0, bound)."""
    return int(uniform(key, counter) * bound)
