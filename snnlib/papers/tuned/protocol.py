"""The runs behind the tuned presets' scores, as arguments for `snnlib.sweep`.

The presets were tuned on other seeds. Only the choice to keep three-step returns looked at these.
"""

from typing import Any

from snnlib.papers.cartpole import protocol as cartpole
from snnlib.papers.cartpole.physics import CHANGED_PHYSICS
from snnlib.runs.budget import Reached, Solved, Tests

_TUNED: dict[str, Any] = {"parameters": {"preset": "tuned"}}

# The mean of 100 episodes to reach, and within how many.
STDP_TARGETS = {
    "CartPole-v1": (cartpole.SOLVED, 500),
    "Acrobot-v1": (-100, 1000),
    "MountainCar-v0": (-130, 1000),
    "LunarLander-v3": (200, 1280),
}


def _task(env: str) -> dict[str, Any]:
    reward, episodes = STDP_TARGETS[env]
    return {"env": env, "episodes": episodes, "until": Solved(reward=reward)}


STDP_CARTPOLE = (
    cartpole.PROTOCOL
    | _TUNED
    | {
        "seeds": range(1000, 1100),
        "tests": Tests(),
        "configs": {"tuned": {}},
    }
)
STDP_CONTROLS = cartpole.PROTOCOL | _TUNED | {"configs": cartpole.CONTROLS | CHANGED_PHYSICS}
STDP_TASKS = (
    cartpole.PROTOCOL
    | _TUNED
    | {
        "seeds": range(1000, 1010),
        "configs": {env: _task(env) for env in STDP_TARGETS if env != "CartPole-v1"},
    }
)
STDP_CHANGES: dict[str, dict[str, Any]] = {
    "no-pairs": {"pairs_up_to": 0},
    "no-trace": {"trace_decay": 0},
    "no-habituation": {"habituation": 0},
    "no-competition": {"competition": False},
    "no-softmax": {"competition": False, "softmax_time": None},
    "no-interpolation": {"interpolate_spikes": False},
    "no-error-limit": {"error_limit": 1000},
}
STDP_ABLATIONS = (
    cartpole.PROTOCOL
    | _TUNED
    | {
        "seeds": range(1000, 1005),
        "configs": {
            f"{env}+{name}": _task(env) | change
            for env in ("CartPole-v1", "MountainCar-v0")
            for name, change in STDP_CHANGES.items()
        },
    }
)

_BOTH_AGENTS = {agent: {"agent": agent} for agent in ("sansac", "sac")}
WALKER: dict[str, Any] = _TUNED | {
    "agent": "sansac",
    "env": "BipedalWalker-v3",
    "steps": 150_000,
    "tests": Tests(every_steps=10_000),
    "seeds": 5,
    "configs": _BOTH_AGENTS,
}
# Each puts one group of parameters back to the paper's.
WALKER_ABLATIONS: dict[str, Any] = WALKER | {
    "seeds": 3,
    "until": Reached(reward=300),
    "configs": {
        "paper-preset": {"preset": "paper", "hidden": 64},
        "paper-rates": {"learning_rate": 3e-4, "target_smoothing": 0.005, "discount": 0.975},
        "one-step-returns": {"return_steps": 1},
        "fixed-alpha": {"learn_alpha": False, "alpha": 0.2},
        "raw-observations": {"normalise_observations": False},
        "paper-threshold": {"threshold": 1, "surrogate_slope": 4},
        "last-voltage": {"readout": "last"},
    },
}

CONTINUOUS_STEPS = {"Pendulum-v1": 10_000, "LunarLanderContinuous-v3": 50_000}
_CONTINUOUS_AGENTS: dict[str, dict[str, Any]] = {
    **_BOTH_AGENTS,
    "one-step-returns": {"agent": "sansac", "return_steps": 1},
}
CONTINUOUS_TASKS = _TUNED | {
    "seeds": 5,
    "tests": Tests(episodes=20),
    "configs": {
        f"{env}+{name}": settings | {"env": env, "steps": steps}
        for env, steps in CONTINUOUS_STEPS.items()
        for name, settings in _CONTINUOUS_AGENTS.items()
    },
}
