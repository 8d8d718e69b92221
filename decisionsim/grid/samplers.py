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
from decisionsim.store.search import Dimension, Search, Study, Trial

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
    """Proposes the trials of one study."""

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
        """A trial's template and values. Config groups come first, as other keys depend on them."""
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

    def insist(self, trial: Trial) -> None:
        """Replace a proposal by a stored trial, which another release of Optuna may have made."""
        space = self._templates[trial.template].space
        values = {
            key: choices.index(value) if (choices := space[key].choices) else value
            for key, value in trial.values.items()
        }
        with _quietly():
            self._study.tell(self._asked[trial.number], state=optuna.trial.TrialState.FAIL)
            self._study.enqueue_trial(values | {"": trial.template})
            self._suggest(self._study.ask(), trial.number)

    def tell(self, trial: Trial) -> None:
        """A trial without a value counts as the worst: if it were ignored, more would follow it."""
        value = self._sign * math.inf if trial.value is None else trial.value
        with _quietly():
            self._study.tell(self._asked.pop(trial.number), value)


def _suggested(trial: optuna.Trial, key: str, dimension: Dimension) -> Any:
    low, high, log, step, choices = dimension
    if choices:
        return choices[trial.suggest_categorical(key, range(len(choices)))]
    if isinstance(step, int):
        return trial.suggest_int(key, int(low), int(high), step=step, log=log)
    value = trial.suggest_float(key, low, high, step=step, log=log)
    scale = min(high - low, value) if log else high - low
    return min(max(round(value, DIGITS - math.ceil(math.log10(scale or 1))), low), high)
