"""What an agent believes after a history, and what it takes each action to be worth."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from omegaconf import OmegaConf

from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import Params
from decisionsim.contract.task import Cell, Reader
from decisionsim.contract.views import Kind
from decisionsim.grid.composer import PACKAGED
from decisionsim.tasks.pomdp.agent import BELIEVES, believing
from decisionsim.tasks.pomdp.file_problem import PomdpFile
from decisionsim.tasks.pomdp.histories import Decision, decision_after
from decisionsim.tasks.pomdp.model import Pomdp
from decisionsim.tasks.pomdp.preparation import setup_of
from decisionsim.tasks.pomdp.task import Planning


def plan(
    problem: Pomdp | type[Pomdp] | str | os.PathLike[str],
    history: Iterable[tuple[Any, Any]] = (),
    *,
    agent: str = "pomcp",
    env: Mapping[str, Any] = {},
    believes: Mapping[str, Any] = {},
    seed: int = 0,
    **settings: Any,
) -> Decision:
    """The action values and the belief after ``history``, a list of ``(action, observation)``.

    ``problem`` is a ``Pomdp``, the name of a packaged one, or a file in Cassandra's format, and
    ``env`` changes its parameters. The other arguments are as in ``task=pomdp``.
    """
    agents = {kind.name: kind for kind in Planning.agents}
    if agent not in agents:
        raise InputError(f"agent={agent} does not exist: {suggest(str(agent), agents)}")
    kind, values = _kind_of(problem)
    beliefs = {BELIEVES + key: value for key, value in believes.items()}
    actor = _built(believing(agents[agent], kind), settings | beliefs, "agent")
    cell = Cell(Planning(), actor, _built(kind, {**values, **env}, "env"), seed)
    (cell,) = cell.task.prepare(cell, Reader())
    return decision_after(setup_of(cell), list(history))


def _kind_of(problem: Any) -> tuple[type[Params], Mapping[str, Any]]:
    if isinstance(problem, Pomdp):
        return type(problem), problem.flat
    if isinstance(problem, type) and issubclass(problem, Pomdp):
        return problem, {}
    if not isinstance(problem, str | os.PathLike):
        raise InputError(
            f"{problem!r} is no problem: give a Pomdp, a name such as tiger, or a file"
        )
    for kind in Planning.envs:
        if kind.name == problem and kind is not PomdpFile:
            values: Any = OmegaConf.to_container(OmegaConf.load(PACKAGED / f"env/{problem}.yaml"))
            return kind, {key: values[key] for key in values.keys() & kind.fields().keys()}
    return PomdpFile, {"path": os.fspath(problem)}


def _built(kind: Kind, values: Mapping[str, Any], group: str) -> Any:
    for key in sorted(values.keys() - kind.fields().keys()):
        raise InputError(f"{group}.{key} does not exist: {suggest(key, kind.fields())}")
    return kind.build(values, f"{group}.")
