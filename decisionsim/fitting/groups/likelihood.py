"""The likelihoods of many people, for a sampler that is compiled once for all models.

The sampler is a generator, which yields whenever it has filled in a ``Request``. A second
generator, compiled for the model, answers it. Taking turns costs them a tenth of a microsecond.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.fitting.groups.hierarchy import MOST_Z, Hierarchy, positions
from decisionsim.fitting.likelihood import Workspace, likelihood_of, summer, workspace_of
from decisionsim.fitting.model import Memory
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.search import compiled_value_at
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.trial_steps import MODEL_ERRORS, trial_buffers
from decisionsim.kernels.jit import helper, kernel


class Request(NamedTuple):
    """The log-likelihood at each wanted person's point is to be added to their value."""

    points: Floats  # [person, coordinate]
    wanted: Bools  # [person]
    values: Floats  # [person]


class _Sessions(NamedTuple):
    """Those that one memory serves. Their trials stand one after another."""

    person: Ints
    weights: Floats  # [session, axis, coordinate]
    first: Ints  # [session] its first trial
    lengths: Ints
    losses: Floats  # [session, 1]
    is_open: Bools  # [1] whether more requests may come


@cache
def _answerer(model: Any) -> Callable[..., Iterator[bool]]:
    add_up = summer(model)

    @helper
    def answer(whole: Workspace, memory: Memory, own: _Sessions, request: Request) -> bool:
        for session, person in enumerate(own.person):
            if not request.wanted[person]:
                continue
            for axis in range(len(whole.axes)):
                z = 0.0
                for at in range(request.points.shape[1]):
                    z += own.weights[session, axis, at] * request.points[person, at]
                position = 1 / (1 + math.exp(-min(max(z, -MOST_Z), MOST_Z)))
                whole.words[whole.slots[axis]] = compiled_value_at(whole.axes[axis], position)
            first = own.first[session]
            part = Workspace(
                whole.trials[first:],
                whole.choices[first:],
                whole.opens[first:],
                own.lengths[session:],
                whole.axes,
                whole.slots,
                whole.words,
                whole.p,
                whole.buffers,
            )
            if not add_up(part, memory, 0, session, own.losses):
                return False
            request.values[person] -= own.losses[session, 0]
        return True

    @kernel
    def answers(
        whole: Workspace, memory: Memory, own: _Sessions, request: Request
    ) -> Iterator[bool]:
        while own.is_open[0]:
            yield answer(whole, memory, own, request)

    return answers


class GroupLikelihood:
    """Of the first ``lengths`` trials of each of a hierarchy's sessions."""

    def __init__(
        self,
        agent: SearchSpace,
        hierarchy: Hierarchy,
        sessions: Sequence[Session],
        lengths: Sequence[int] | None = None,
    ) -> None:
        self.agent, self.hierarchy, self.sessions = agent, hierarchy, sessions
        self.lengths = np.array(list(map(len, sessions)) if lengths is None else lengths, np.int64)
        people = hierarchy.shape[0]
        self.request = Request(np.zeros(hierarchy.shape), np.ones(people, bool), np.zeros(people))
        self._parts = [self._part(np.array(each)) for each in _alike(agent, sessions)]

    def _part(self, chosen: Ints) -> tuple[Workspace, Memory, _Sessions]:
        own, lengths = [self.sessions[at] for at in chosen], self.lengths[chosen]
        workspace, memory = workspace_of(self.agent, own[0], lengths)
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(each, name) for each in own])
            for name in ("values", "choices", "opens")
        }
        joined["trials"] = joined.pop("values").view(workspace.trials.dtype).reshape(-1)
        first = np.cumsum([0, *map(len, own)])
        layout = self.hierarchy.person[chosen], self.hierarchy.weights[chosen], first, lengths
        sessions = _Sessions(*layout, np.zeros((len(own), 1)), np.ones(1, bool))
        return workspace._replace(**joined), memory, sessions

    def serve(self, requests: Iterator[Any]) -> None:
        """Answer ``request`` whenever the generator yields."""
        answers = [_answerer(self.agent.model)(*part, self.request) for part in self._parts]
        for _, _, own in self._parts:
            own.is_open[0] = True
        try:
            for turn in zip(requests, *answers, strict=False):
                if False in turn:
                    raise FitError(f"{self.agent.name} gives other numbers on a second try")
        except MODEL_ERRORS:
            self._name_the_fault()
            raise
        for (_, _, own), generator in zip(self._parts, answers, strict=True):
            own.is_open[0] = False
            next(generator, None)  # numba frees a generator's arrays only at its end

    def __call__(self, points: Floats) -> Floats:
        """``[draw, person]``: the log-likelihoods of ``points[draw, person, coordinate]``."""
        values, request = np.empty(points.shape[:2]), self.request

        def requests() -> Iterator[bool]:
            for draw, point in enumerate(points):
                request.points[:], request.wanted[:], request.values[:] = point, True, 0.0
                yield True
                values[draw] = request.values

        self.serve(requests())
        return values

    def _name_the_fault(self) -> None:
        """A single session's likelihood says on which row the model went wrong."""
        points = positions(self.hierarchy.z(self.request.points))
        for session, point, length in zip(self.sessions, points, self.lengths, strict=True):
            likelihood_of(self.agent, session, np.array([length]))(point[None], np.zeros(1, int))


def _alike(agent: SearchSpace, sessions: Sequence[Session]) -> list[list[int]]:
    """The sessions, parted by their memories, which may depend on their lengths."""
    by_length = {len(each): each for each in sessions}
    memories = {
        length: trial_buffers(agent.example, agent.theta, each.trials)[1]
        for length, each in by_length.items()
    }
    keys = {length: _content(memory) for length, memory in memories.items()}
    parts: dict[Hashable, list[int]] = {}
    for at, session in enumerate(sessions):
        parts.setdefault((keys[len(session)], len(session.options)), []).append(at)
    return list(parts.values())


def _content(memory: Memory) -> Hashable:
    if isinstance(memory, tuple):
        return tuple(map(_content, memory))
    array = np.asarray(memory)  # one that is read-only may be large, and is known by its place
    return array.shape, array.tobytes() if array.flags.writeable else array.ctypes.data
