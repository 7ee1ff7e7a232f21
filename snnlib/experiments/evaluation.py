"""Test episodes for a trained agent."""

from itertools import islice

import numpy as np
import pandas as pd

from snnlib.envs import EnvLike, Task
from snnlib.errors import InputError
from snnlib.runs.budget import Tests
from snnlib.training.agent import Agent
from snnlib.training.episode import Episode, Stream, derive_seed, play


def task_for(agent: Agent, env: EnvLike | None) -> Task:
    """The agent's own task, or another that its policy fits."""
    task = agent.task if env is None else Task(env)
    if task.describe_spaces() != agent.config.spaces:
        raise InputError(f"the agent needs {agent.config.spaces}, not {task.describe_spaces()}")
    return task


def evaluate(
    agent: Agent,
    episodes: int = 10,
    seed: int = 0,
    *,
    deterministic: bool = True,
    env: EnvLike | None = None,
) -> pd.DataFrame:
    """A row per episode (episode, length, reward), on seeds that training does not use.

    Training goes on afterwards exactly as it would have. `env` tests on another environment.
    """
    checked = Tests(episodes=episodes, seed=seed)
    rows = agent.score(checked.episodes, checked.seed or 0, deterministic, task_for(agent, env))
    return pd.DataFrame(list(rows))


def visited_states(agent: Agent, count: int = 200, seed: int = 0) -> np.ndarray:
    """The first flat observations of the deterministic policy's test episodes."""
    task, states, episodes = agent.task.apart(), list[np.ndarray](), 0
    policy = agent.flat_policy()
    while len(states) < count:
        episode = Episode(task, derive_seed(seed, Stream.TESTS, episodes))
        steps = islice(play(episode, policy), count - len(states))
        states += [step.observation for step in steps]
        episodes += 1
    return np.array(states)
