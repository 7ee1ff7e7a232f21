"""snnlib against its peers on BipedalWalker, in one run and on one thread.

Times a training step (act, step the environment, one update at batch 256 and T = 16), and
`predict`. The peers are optional: install snnlib with its `peers` extra.

Usage: sansac.py [--out FILE.csv] [RUN ...], where each RUN is a trained paper-preset SANSAC,
whose activity the kernel is then timed on too.
"""

import argparse
import importlib.util
import os
import time

os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"

import gymnasium as gym
import numpy as np
import pandas as pd
import peers
import torch
from timing import side_by_side

import snnlib
from snnlib.actors.matrices import PLAIN, aligned_zeros, padded, product

ENV, BATCH, T = "BipedalWalker-v3", 256, 16
PAPER_SHAPES = [(256, 256), (200, 200), (128, 128), (64, 64)]
OTHER_SHAPES = [(400, 300), (97, 45)]
ROUNDS = 5


def per_repeat(work, repeats):
    start = time.perf_counter()
    work(repeats)
    return (time.perf_counter() - start) / repeats


def seconds_each(contenders, budget=0.25):
    """Each contender repeats its work for about `budget` seconds a round."""
    sized = {}
    for name, work in contenders.items():
        work(2)
        sized[name] = work, max(4, round(budget / per_repeat(work, 2)))
    return side_by_side(lambda each: per_repeat(*each), sized, ROUNDS)


def ours(kind, hidden, trained=None):
    options = {"random_steps": 0, "learning_rate": 1e-9} if trained else {}  # it stays trained
    agent = kind(ENV, hidden=hidden, seed=0, preset="paper", **options)
    if trained:
        agent.actor.load_state_dict(trained.actor.state_dict())
    agent.learn(1050, progress=False)
    return lambda steps: agent.learn(steps, progress=False)


def stable_baselines3(hidden):
    from stable_baselines3 import SAC

    model = SAC(
        "MlpPolicy",
        ENV,
        ent_coef=0.2,
        learning_starts=300,
        policy_kwargs={"net_arch": list(hidden)},
        device="cpu",
    )
    model.learn(305)
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def products_alone(hidden, multiply):
    """The dense products left in a SANSAC step: the critics', and the T-fold one of the actor."""
    first, second = hidden
    shapes = [(BATCH, 28, first)] * 8 + [(BATCH, 24, first)] * 3 + [(BATCH, first, second)] * 11
    shapes += [(BATCH, second, first)] * T
    operands = {
        (m, k, n): (aligned_zeros(m, k), aligned_zeros(k, padded(n)), aligned_zeros(m, padded(n)))
        for m, k, n in shapes
    }
    for a, b, _ in operands.values():
        a[:], b[:] = 0.5, 0.25
    return lambda steps: [multiply(*operands[shape]) for _ in range(steps) for shape in shapes]


def training(hidden, trained):
    contenders = {
        "snnlib SANSAC": ours(snnlib.SANSAC, hidden),
        "snnlib SAC": ours(snnlib.SAC, hidden),
    }
    if hidden in trained:
        contenders["snnlib SANSAC, trained"] = ours(snnlib.SANSAC, hidden, trained[hidden])
    for name, actor in peers.actors(hidden, T).items():
        contenders[name] = peers.EagerSAC(gym.make(ENV), actor, hidden, BATCH).learn
    if importlib.util.find_spec("stable_baselines3"):
        contenders["Stable-Baselines3"] = stable_baselines3(hidden)
    contenders["products alone"] = products_alone(
        hidden, lambda a, b, out: product(a, b, out, PLAIN, out)
    )
    contenders["products alone, BLAS"] = products_alone(
        hidden, lambda a, b, out: np.matmul(a, b, out=out)
    )
    return seconds_each(contenders)


def prediction(hidden, size, trained):
    agent = trained.get(hidden) or snnlib.SANSAC(ENV, hidden=hidden, seed=0, preset="paper")
    observations = (
        np.random.default_rng(0).normal(0.3, 0.5, (size, 24)).astype(np.float32).squeeze()
    )

    def eager(actor):
        @torch.no_grad()
        def predict():
            return actor(torch.from_numpy(observations).reshape(-1, 24))[:, :4].tanh().numpy()

        return predict

    calls = {"snnlib SANSAC": lambda: agent.predict(observations, deterministic=True)}
    calls |= {name: eager(actor) for name, actor in peers.actors(hidden, T).items()}
    return seconds_each(
        {name: lambda n, f=f: [f() for _ in range(n)] for name, f in calls.items()}, 0.03
    )


def show(title, seconds, scale):
    table = pd.DataFrame({"x".join(map(str, shape)): row for shape, row in seconds.items()}) * scale
    fastest = table.loc[table.index.intersection(["Norse", "SpikingJelly", "snnTorch"])].min()
    print(f"\n{title}\n{table.round(2).to_string()}")
    for name in table.index[table.index.str.startswith("snnlib SANSAC")]:
        ratios = fastest / table.loc[name]
        mean = np.exp(np.log(ratios.iloc[: len(PAPER_SHAPES)]).mean())
        print(f"fastest spiking peer / {name}: {ratios.round(1).tolist()}; paper widths {mean:.1f}")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*")
    parser.add_argument("--out")
    arguments = parser.parse_args()
    trained = {agent.parameters.hidden: agent for agent in map(snnlib.load, arguments.runs)}
    steps = {shape: training(shape, trained) for shape in PAPER_SHAPES + OTHER_SHAPES}
    table = show("Training step, ms", steps, 1e3)
    for size in (1, 256):
        show(f"predict on {size}, µs", {s: prediction(s, size, trained) for s in PAPER_SHAPES}, 1e6)
    if arguments.out:
        tidy = table.rename_axis(index="implementation", columns="hidden").stack().dropna()
        tidy.rename("milliseconds").to_csv(arguments.out, float_format="%.4g")
