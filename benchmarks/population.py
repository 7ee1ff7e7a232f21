"""Microseconds per agent and step, for populations and for the same agents one after another.

Usage: population.py [cuda]. Pin it to one core (taskset -c 0) for the one-core comparison.
"""

import sys
import time

from timing import side_by_side

import snnlib


def per_step(learners, agents, **budget):
    for learner in learners:
        learner.learn(steps=2, progress=False)  # builds the network
    before, start = sum(agent.steps for agent in agents), time.perf_counter()
    for learner in learners:
        learner.learn(**budget, progress=False)
    return (time.perf_counter() - start) / (sum(agent.steps for agent in agents) - before) * 1e6


def population(size, preset, device="cpu"):
    return snnlib.STDPPopulation("CartPole-v1", size, preset=preset, device=device)


def against_one_by_one(preset, rounds=7):
    apart, together = population(100, preset).agents, population(100, preset)
    both = {"alone": (apart, apart), "shared": ([together], together)}
    alone, shared = side_by_side(lambda each: per_step(*each, steps=600), both, rounds).values()
    print(f"{preset}, 100 agents: one by one {alone:.1f}, together {shared:.1f}", end=" ")
    print(f"({alone / shared:.2f}×)")


def against_the_cpu(size):
    """Each size is a build of about a minute."""
    both = (population(size, "paper", device) for device in ("cpu", "cuda"))
    cpu, gpu = (per_step([each], each, steps=200) for each in both)
    print(f"{size} agents: CPU {cpu:.1f}, GPU {gpu:.1f}", flush=True)


if __name__ == "__main__":
    if "cuda" in sys.argv:
        for size in (10, 100, 1000):
            against_the_cpu(size)
    else:
        for preset in ("paper", "tuned"):
            against_one_by_one(preset)
