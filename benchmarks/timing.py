"""How the benchmarks compare contenders."""

import numpy as np


def side_by_side(measure, contenders, rounds):
    """Medians over interleaved rounds, so that a change in the machine's speed hits all alike."""
    times = [[measure(contender) for contender in contenders.values()] for _ in range(rounds)]
    return dict(zip(contenders, np.median(times, axis=0), strict=True))
