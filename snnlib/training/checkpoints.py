"""Saving an agent to its run folder, and putting it back exactly."""

import secrets
import weakref
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from snnlib.errors import RunFolderError
from snnlib.runs import files
from snnlib.runs.folder import RunFolder
from snnlib.runs.log import Log
from snnlib.training.episode import Episode

if TYPE_CHECKING:
    from snnlib.training.agent import Agent


class PausedEpisode(NamedTuple):
    """An unfinished episode without its environment, which replaying the actions brings back."""

    actions: np.ndarray
    observation: np.ndarray
    seconds: np.ndarray

    @classmethod
    def of(cls, episode: Episode) -> "PausedEpisode":
        return cls(np.array(episode.actions), episode.observation, np.array(episode.seconds))


class Store:
    """One agent's dealings with run folders."""

    def __init__(self, agent: "Agent") -> None:
        self._agent: Agent = weakref.proxy(
            agent
        )  # so that a dropped agent frees its memory at once
        self.latest: Path | None = None  # the folder last saved to or loaded from
        self.paused: PausedEpisode | None = None
        self.lacks_checkpoint = False
        # The revisions that this agent wrote to each folder or found there, most recent last.
        self._known: dict[Path, list[str | None]] = {}

    def require_checkpoint(self) -> None:
        if self.lacks_checkpoint:
            raise RunFolderError(
                "this agent can predict but not learn: it came from a folder with no "
                "checkpoint.safetensors, so it lacks the learner's state (random state, and for "
                "SAC the critics, optimisers and replay)"
            )

    def save(self, folder: RunFolder, overwrite: bool = False, checkpoint: bool = True) -> None:
        """The caller holds the folder's lock."""
        agent = self._agent
        checkpoint = checkpoint and not self.lacks_checkpoint
        ours = folder.path in self._known and folder.holds_a_run() and self._is_unchanged(folder)
        if ours and not checkpoint and folder.checkpoint.exists() and not overwrite:
            raise RunFolderError(
                f"this would drop the checkpoint in {folder.path}; pass overwrite=True to do that"
            )
        revision, policy = secrets.token_hex(8), agent._policy()
        # The policy goes first: an agent that knows an older revision then keeps off the folder.
        with nullcontext() if ours else folder.first_save(overwrite):
            self._known[folder.path] = [*self._known.get(folder.path, [])[-1:], revision]
            files.write_arrays(folder.policy, policy, {"revision": revision, "steps": agent.steps})
            segments = self._write_checkpoint(folder, policy) if checkpoint else []
            folder.write_logs(agent.episode_log, agent.test_log)
            folder.write_config(agent.config)
        if not checkpoint:
            folder.checkpoint.unlink(missing_ok=True)
        for path in folder.replay_segments():
            if path.name not in segments:
                path.unlink()
        with suppress(OSError):  # it goes only if it is there and empty
            folder.replay.rmdir()
        self.latest = folder.path

    def _is_unchanged(self, folder: RunFolder) -> bool:
        try:
            return folder.revision() in self._known[folder.path]
        except RunFolderError:
            return False

    def _write_checkpoint(self, folder: RunFolder, policy: files.Arrays) -> list[str]:
        agent = self._agent
        learner, learner_notes = agent._learner_state(folder)
        paused = PausedEpisode.of(agent._episode) if agent._episode else self.paused
        columns = {name: np.array(column) for name, column in agent.episode_log.columns.items()}
        arrays = (
            files.prefixed("policy", policy)
            | files.prefixed("learner", learner)
            | files.prefixed("episodes", columns)
            | files.prefixed("paused", paused._asdict() if paused else {})
        )
        notes = {
            "seed": agent.seed,
            "steps": agent.steps,
            "random": agent._rng.bit_generator.state,
            "tests": agent.test_log.columns,
            "learner": learner_notes,
        }
        files.write_arrays(folder.checkpoint, arrays, notes)
        return learner_notes.get("replay", {}).get("segments", [])

    def load(self, folder: RunFolder) -> None:
        agent = self._agent
        policy, stamp = files.read_arrays(folder.policy)
        self.lacks_checkpoint = not folder.checkpoint.exists()
        if self.lacks_checkpoint:
            agent.episode_log, agent.test_log = folder.read_logs()
            with files.reading(folder.policy):
                agent._set_policy(policy)
                agent.steps = stamp["steps"]
        else:
            with files.reading(folder.checkpoint):
                self._restore(*files.read_arrays(folder.checkpoint), folder)
        self._known[folder.path] = [stamp["revision"]]
        self.latest = folder.path

    def _restore(self, arrays: files.Arrays, notes: Any, folder: RunFolder) -> None:
        agent = self._agent
        if notes["seed"] != agent.seed:
            raise ValueError(f"it belongs to seed {notes['seed']}, not {agent.seed}")
        agent.steps = notes["steps"]
        agent._rng.bit_generator.state = notes["random"]
        columns = files.under("episodes", arrays)
        names = agent.episode_log.columns
        agent.episode_log = Log.from_columns({name: columns[name].tolist() for name in names})
        agent.test_log = Log.from_columns(notes["tests"])
        paused = files.under("paused", arrays)
        self.paused = PausedEpisode(**paused) if paused else None
        agent._set_policy(files.under("policy", arrays))
        agent._set_learner_state(files.under("learner", arrays), notes["learner"], folder)
