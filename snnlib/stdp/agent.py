"""The actor-critic: the slides' seven steps, from a Gymnasium loop."""

import math
from collections.abc import Generator
from typing import Any

import numpy as np
from gymnasium import spaces

from snnlib.closedloop.loop import check_engine
from snnlib.envs import EnvLike
from snnlib.errors import DivergenceError, InputError
from snnlib.runs import files
from snnlib.runs.folder import RunFolder
from snnlib.stdp.choice import Chooser, SpikeTimes, first_to_fire, fixed_draw
from snnlib.stdp.circuit import Circuit, Presentation, start_of
from snnlib.stdp.coding import ReceptiveFields, calibrate, count_coded_values
from snnlib.stdp.model import assemble
from snnlib.stdp.modulation import Modulator, value_unit
from snnlib.stdp.parameters import CARTPOLE_K, CARTPOLE_RANGES, PRESETS, STDPParameters
from snnlib.stdp.vitals import Vitals
from snnlib.training.activity import LayerActivity
from snnlib.training.agent import Agent
from snnlib.training.episode import Episode, Policy, Stream, derive_seed

MAX_SYNAPSES = 10**6
Steps = Generator[Presentation, SpikeTimes, None]


class STDPActorCritic(Agent):
    """A LIF actor-critic with temporal coding and reward-modulated STDP (Vlasov et al.).

    Args:
        env: a Gymnasium id, an environment, or a function that makes one; with Discrete actions.
        seed: drawn at random and recorded if not given.
        preset: the named set of parameters to start from.
        engine: "standalone" (compiled), or Brian2's "runtime", which needs no C++ compiler.
        **parameters: any field of `snnlib.stdp.parameters.STDPParameters`, equations included.
    """

    presets = PRESETS
    log_columns = ("running_reward", "k", *Vitals.COLUMNS)

    def __init__(
        self,
        env: EnvLike,
        *,
        seed: int | None = None,
        preset: str = "tuned",
        engine: str = "standalone",
        **parameters: Any,
    ) -> None:
        check_engine(engine)
        super().__init__(env, seed, preset)
        space = self.task.action_space
        if not isinstance(space, spaces.Discrete):
            raise InputError(
                f"STDPActorCritic needs Discrete actions, not {space}; SANSAC takes a Box"
            )
        p = self.presets[preset].replace(**parameters)
        self.critic = int(space.n)  # the neuron after the actions'
        synapses = count_coded_values(p, self.task.features) * p.fields * (self.critic + 1)
        if synapses > MAX_SYNAPSES:
            raise InputError(
                f"the network would have {synapses:,} synapses; the limit is {MAX_SYNAPSES:,}"
            )
        self.actions = np.arange(space.start, space.start + space.n, dtype=space.dtype)
        self._first_action = int(space.start)
        model = assemble(p)
        self.parameters = p = self._fit_to_task(p)
        self.coding, self.modulator, self._vitals = ReceptiveFields(p), Modulator(p), Vitals()
        self._chooser = Chooser(p)
        self.config = self.config.replace(parameters=p.model_dump(mode="json"), engine=engine)

        # What outlives a window. It is held here whenever no circuit holds it.
        sizes = {"cells": self.critic + 1, "links": self.coding.size * (self.critic + 1)}
        rng = np.random.default_rng(derive_seed(self.seed, Stream.WEIGHTS))
        self._held = {"links.w": rng.uniform(*p.initial_weights, sizes["links"])}
        self._episode_start: files.Arrays = {}
        for state in model.state:
            start = np.full(sizes[state.name.partition(".")[0]], start_of(state, p))
            if state.lifetime != "window":
                self._held[state.name] = start
            if state.lifetime == "episode":
                self._episode_start[state.name] = start.copy()
        self._circuit: Circuit | None = None
        self._slot = self._windows = 0
        # Further networks, plain and traced, so that looking at the policy disturbs nothing.
        self._readers: dict[bool, Circuit] = {}
        self._readers_at: dict[bool, int] = {}  # the training step whose policy each one holds
        self._now: tuple[np.ndarray, SpikeTimes] | None = (
            None  # the state at hand, and the response
        )

    def _fit_to_task(self, p: STDPParameters) -> STDPParameters:
        task = self.task
        limit = task.spec and task.spec.max_episode_steps
        if p.modulation == "td":
            p = p.replace(K=1 if p.K is None else p.K)
        elif task.kind == "CartPoleEnv" and limit in (500, None):
            own_ranges = CARTPOLE_RANGES if task.keeps_observations else None
            cartpole = {"K": CARTPOLE_K, "ending_value": 0, "ranges": own_ranges}
            p = p.replace(**{name: v for name, v in cartpole.items() if getattr(p, name) is None})
        elif p.K is None or p.ending_value is None:
            raise InputError(
                "the slides' rule never reads the reward, and its K table fits CartPole-v1 alone. "
                'For another task use preset="tuned", or give K (a constant, or rows of (score '
                "above, K)) and ending_value (0 if termination is a failure, 1 if it is the goal)."
            )
        if p.ranges is not None and len(p.ranges) != task.features:
            raise InputError(f"ranges has {len(p.ranges)} rows for {task.features} features")
        needs_unit = p.modulation == "td" and p.value_unit is None
        if p.ranges is None or needs_unit:
            ranges, rewards = calibrate(task, self.actions)
            unit = value_unit(rewards, p.discount) if needs_unit else p.value_unit
            p = p.replace(ranges=p.ranges or ranges, value_unit=unit)
        return p

    def seven_steps(self, episode: Episode) -> Steps:
        """One pass of the slides' algorithm. Each `yield` runs one window of the network."""
        if self._now is None:
            if self.modulator.neutral_time is None:
                self.modulator.neutral_time = (yield Presentation(self.coding.silence))[-1]
            # 1, 2. Acquire the state and convert it to spike times.
            spikes = self.coding.encode(episode.observation)
            self._now = spikes, (yield Presentation(spikes))
        spikes, response = self._now

        # 3. With λ = 0, acquire the action, and the reward expected of the state it leads to.
        #    That presentation is also the next pass's steps 1 and 2.
        action, eligible = self._chooser.sample(response, self._rng)
        reward, terminated = episode.step(self._first_action + action)
        next_spikes = self.coding.encode(episode.observation)
        next_response = yield Presentation(next_spikes)

        # 4. Calculate K, and λ = λ_initial · Δr · K.
        delta_r = self.modulator.delta_r(response[-1], reward, terminated, next_response[-1])
        modulator = self.modulator(delta_r, episode.reward, self._rng)

        # 5. Apply the state again, modulating the critic's plasticity and the chosen action's.
        if modulator or len(self._held) > 1:  # otherwise the window would change nothing
            ablation = self.parameters.ablation
            eligible.append(float(ablation != "frozen_critic"))
            again = next_spikes if ablation == "state_after_action" else spikes
            yield Presentation(again, modulator, eligible)

        # 6. Calculate the running reward.
        if episode.over:
            self.modulator.record_score(episode.reward)

        # 7. Go to 1.
        self._now = next_spikes, next_response
        self._vitals.note(response, self.modulator.window, modulator)

    def _step(self, episode: Episode) -> None:
        circuit = self._circuit or self.move_to(self.make_circuit())
        steps, response = self.seven_steps(episode), None
        try:
            while True:
                presentation = steps.send(response)  # type: ignore[arg-type]  # None starts it
                circuit.present([presentation])
                response = None if presentation.eligible else circuit.spike_times()[0]
        except StopIteration:
            pass

    def make_circuit(self, **options: Any) -> Circuit:
        """A new network for this agent's equations. It has no weights until they are written."""
        seed = derive_seed(self.seed, Stream.WEIGHTS, 1)
        defaults: dict[str, Any] = {"engine": self.config.engine, "seed": seed}
        return Circuit(self.parameters, self.coding.size, self.critic + 1, **defaults | options)

    def move_to(self, circuit: Any, slot: int = 0) -> Any:
        """Train in a slot of `circuit` from now on; with None, take the state back."""
        self._held, self._windows = self._lasting_state(), self._windows_run()
        self._circuit, self._slot = circuit, slot
        if circuit:
            circuit.write(slot, self._held)
            circuit.loop.windows = max(circuit.loop.windows, self._windows)
        return circuit

    def _windows_run(self) -> int:
        """The network's random state. It only ever rises, so that no noise comes twice."""
        return self._circuit.loop.windows if self._circuit else self._windows

    def _lasting_state(self) -> files.Arrays:
        return self._circuit.read(self._slot, list(self._held)) if self._circuit else self._held

    def _set_lasting_state(self, values: files.Arrays) -> None:
        self._readers_at.clear()
        if self._circuit:
            self._circuit.write(self._slot, values)
        else:
            self._held |= {name: value.copy() for name, value in values.items()}

    @property
    def weights(self) -> np.ndarray:
        """A copy of the weights, as (input field, neuron). The last neuron is the critic."""
        return self._lasting_state()["links.w"].reshape(self.coding.size, -1).copy()

    @weights.setter
    def weights(self, values: np.ndarray) -> None:
        values, shape = np.array(values, float), (self.coding.size, self.critic + 1)
        if values.shape != shape or not np.isfinite(values).all():
            raise InputError(f"weights must be finite and of shape {shape}; got {values.shape}")
        self._set_lasting_state({"links.w": values.ravel()})

    def respond(self, observations: np.ndarray, traced: bool = False) -> list[SpikeTimes]:
        """The spike times for (batch, feature) observations, with λ = 0 and nothing learnt."""
        if traced not in self._readers:
            self._readers[traced] = self.make_circuit(traced=traced)
        circuit = self._readers[traced]
        if self._readers_at.get(traced) != self.steps:
            circuit.pin(self._policy() | self._episode_start)
            self._readers_at[traced] = self.steps
        responses = []
        for observation in observations:
            circuit.present([Presentation(self.coding.encode(observation))])
            responses += circuit.spike_times()
        return responses

    def flat_policy(self, rng: np.random.Generator | None = None) -> Policy:
        """The equations' noise starts anew, so that a test does not depend on earlier ones."""
        for circuit in self._readers.values():
            circuit.loop.windows = 0
        return super().flat_policy(rng)

    def activity(self, observation: np.ndarray) -> list[LayerActivity]:
        self.respond(observation[None], traced=True)
        labels = (*(f"action {action}" for action in self.actions), "critic")
        return self._readers[True].activity(labels)

    def _other_arguments(self) -> dict[str, Any]:
        return {"engine": self.config.engine}

    def _act(self, observations: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        responses = self.respond(observations)
        if rng:
            return self.actions[[self._chooser.sample(times, rng)[0] for times in responses]]
        return self.actions[list(map(first_to_fire, responses, map(fixed_draw, observations)))]

    def _begin_episode(self) -> None:
        self._now, self._vitals = None, Vitals()
        self._set_lasting_state(self._episode_start)

    def _summarise_episode(self, episode: Episode) -> dict[str, float]:
        state = self._lasting_state()
        if self._circuit:
            state |= self._circuit.read(self._slot, self._circuit.neuron_state)
        for name, values in state.items():
            if not math.isfinite(values.sum()):
                raise DivergenceError(
                    f"{name} became NaN or infinite in episode {len(self.episode_log) + 1}. Check "
                    "the equations for a wrong sign or a division by zero, or lower dt. The last "
                    "checkpoint is untouched."
                )
        summary = self._vitals.summary(state["links.w"], self.parameters)
        if self.parameters.ablation is None:  # a control is meant to fail
            for topic, message in Vitals.diagnose(self.episode_log, summary):
                self._report(topic, message)
        return {
            "running_reward": self.modulator.running_reward,
            "k": self.modulator.used_k,
            **summary,
        }

    def _policy(self) -> files.Arrays:
        state = self._lasting_state()
        return {name: state[name] for name in state if name not in self._episode_start}

    def _set_policy(self, arrays: files.Arrays) -> None:
        values = {name: value.copy() for name, value in self._policy().items()}
        files.copy_into(values, arrays)
        self._set_lasting_state(values)

    def _learner_state(self, folder: RunFolder) -> tuple[files.Arrays, dict[str, Any]]:
        state = self._lasting_state()
        return {name: state[name] for name in self._episode_start}, {
            "modulator": self.modulator.state(),
            "vitals": vars(self._vitals),
            "windows": self._windows_run(),
            "now": self._now and [self._now[0].tolist(), self._now[1]],
        }

    def _set_learner_state(self, arrays: files.Arrays, notes: Any, folder: RunFolder) -> None:
        files.copy_into({name: self._held[name] for name in self._episode_start}, arrays)
        self.modulator.restore(notes["modulator"])
        self._vitals, self._windows = Vitals(**notes["vitals"]), notes["windows"]
        self._now = notes["now"] and (np.array(notes["now"][0], np.int32), notes["now"][1])
