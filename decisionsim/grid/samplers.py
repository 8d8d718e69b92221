"""Optuna's samplers, asked and told in memory. The same values told give the same proposals."""

import inspect
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna

from decisionsim.common.errors import InputError
from decisionsim.contract.hydra_adapter import locate
from decisionsim.store.search import Candidate, Dimension, Search, Study

DIGITS = 7
"""Of a proposal, within its range. More would show how a machine rounds."""


@contextmanager
def _quietly() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(level)


class Sampler:
    """Proposes the candidates of one study."""

    def __init__(self, search: Search, study: Study) -> None:
        self._templates, self._sign = study.templates, 1 if search.direction == "minimise" else -1
        self._asked: dict[int, optuna.Trial] = {}
        given: dict[str, Any] = {"seed": study.seed % 2**32} | search.sampler
        with _quietly():
            try:
                kind = locate(target := given["_target_"])
                taken = inspect.signature(kind).parameters
                sampler = kind(**{key: x for key, x in given.items() if key in taken})
            except (ImportError, TypeError, ValueError) as error:
                raise InputError(f"the sampler {target} cannot be made: {error}") from None
            direction: Any = search.direction.replace("ise", "ize")
            self._study = optuna.create_study(sampler=sampler, direction=direction, study_name="")

    def ask(self, number: int) -> tuple[int, dict[str, Any]]:
        """A candidate's template and values. Config groups come first: other keys need them."""
        with _quietly():
            try:
                return self._suggest(self._study.ask(), number)
            except ImportError as error:
                raise InputError(f"the sampler needs a further package: {error}") from None

    def _suggest(self, asked: optuna.Trial, number: int) -> tuple[int, dict[str, Any]]:
        self._asked[number], at = asked, 0
        if len(self._templates) > 1:
            at = asked.suggest_categorical("", range(len(self._templates)))
        space = self._templates[at].space
        return at, {key: _suggested(asked, key, each) for key, each in space.items()}

    def insist(self, candidate: Candidate) -> None:
        """Replace a proposal by a stored one, which another release of Optuna may have made."""
        space = self._templates[candidate.template].space
        values = {
            key: choices.index(value) if (choices := space[key].choices) else value
            for key, value in candidate.values.items()
        }
        with _quietly():
            self._study.tell(self._asked[candidate.number], state=optuna.trial.TrialState.FAIL)
            self._study.enqueue_trial(values | {"": candidate.template})
            self._suggest(self._study.ask(), candidate.number)

    def tell(self, candidate: Candidate) -> None:
        """One without a value counts as the worst: if it were ignored, more would follow it."""
        value = self._sign * math.inf if candidate.value is None else candidate.value
        with _quietly():
            self._study.tell(self._asked.pop(candidate.number), value)


def _suggested(asked: optuna.Trial, key: str, dimension: Dimension) -> Any:
    low, high, log, step, choices = dimension
    if choices:
        return choices[asked.suggest_categorical(key, range(len(choices)))]
    if isinstance(step, int):
        return asked.suggest_int(key, int(low), int(high), step=step, log=log)
    value = asked.suggest_float(key, low, high, step=step, log=log)
    scale = min(high - low, value) if log else high - low
    return min(max(round(value, DIGITS - math.ceil(math.log10(scale or 1))), low), high)
