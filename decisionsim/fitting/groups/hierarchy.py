"""The model of a group.

A parameter's z is the logit of its position on its scale. Each person has *coordinates*: for each
parameter their own intercept, and their own effect of whatever varies within them. A session's z
is a weighted sum of its person's coordinates. Across people, each coordinate is a regression:

    coordinate ~ Normal(predictors . coefficients, spread)
    coefficient ~ Normal(centre, width),  spread ~ HalfNormal(scale)

A draw of the *group* has the coefficients, and then the spreads.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.fitting.ranges import SearchSpace, position_of

INTERCEPT = "intercept"
WIDTHS = {INTERCEPT: 1.5, "effect": 1.0, "sd": 1.0}
"""Of the default priors. Under the first, positions are about uniform."""
MOST_Z = 20.0
"""A z counts as no larger, so that a range may end where its model is undefined."""

Design = Mapping[str, Any]
"""As a plan stores it. ``person`` has each session's number. ``terms`` has for each parameter a
list of columns. Each has a ``name``, and is the product of ``between``, a value for each person,
and ``within``, a value for each session. ``varies`` names the latter, and is empty if it is 1."""


class Regression(NamedTuple):
    """The part of a ``Hierarchy`` that kernels read."""

    predictors: Floats  # [person, coefficient]
    owner: Ints  # [coefficient] its coordinate
    centre: Floats  # [coefficient]
    width: Floats  # [coefficient]
    scale: Floats  # [coordinate]
    gram: Floats  # [coefficient, coefficient] sums of products; 0 between two coordinates


class Hierarchy(NamedTuple):
    """All of a group's model but its likelihood."""

    regression: Regression
    person: Ints  # [session]
    weights: Floats  # [session, axis, coordinate]
    axis: Ints  # [variable of the group] its parameter
    terms: list[str]  # [variable of the group] its name

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of people and of coordinates."""
        return len(self.regression.predictors), len(self.regression.scale)

    def means(self, group: Floats) -> Floats:
        """``[..., person, coordinate]``: what is expected of each, given ``group[..., :]``."""
        predictors, owner = self.regression.predictors, self.regression.owner
        owned = group[..., : len(owner), None] * np.eye(self.shape[1])[owner]
        means: Floats = predictors @ owned
        return means

    def spreads(self, group: Floats) -> Floats:
        """``[..., coordinate]``."""
        return group[..., len(self.regression.owner) :]

    def z(self, people: Floats) -> Floats:
        """``[..., session, axis]``, from ``people[..., person, coordinate]``."""
        z: Floats = np.einsum("sac,...sc->...sa", self.weights, people[..., self.person, :])
        return z


def hierarchy_of(
    agent: SearchSpace, design: Design, sessions: Sequence[int], widths: Mapping[str, float | None]
) -> Hierarchy:
    """Of some of a design's ``sessions``. ``widths`` that are set replace the model's own."""
    people, person = np.unique(np.array(design["person"])[list(sessions)], return_inverse=True)
    coordinates: dict[tuple[int, str], int] = {}
    weights, scales, columns = [], [], []
    given = {key: x for key, x in widths.items() if x is not None}
    for axis, name in enumerate(agent.free):
        prior = prior_of(agent, name) | given
        for term in design["terms"][name]:
            if (axis, term["varies"]) not in coordinates:
                coordinates[axis, term["varies"]] = len(coordinates)
                within = np.array(term["within"], float)[list(sessions)]
                weights.append(np.outer(within, np.arange(len(agent.free)) == axis))
                scales.append(prior["sd"])
            is_intercept = term["name"] == INTERCEPT
            normal = (prior["centre"], prior[INTERCEPT]) if is_intercept else (0.0, prior["effect"])
            between = np.array(term["between"], float)[people]
            columns.append((between, coordinates[axis, term["varies"]], *normal, term["name"]))
    across, owner, centre, width, names = map(np.array, zip(*columns, strict=True))
    gram = across @ across.T * (owner[:, None] == owner)
    regression = Regression(across.T.copy(), owner, centre, width, np.array(scales), gram)
    axes = np.array([axis for axis, _ in coordinates])
    terms = [*names.tolist(), *(f"sd of {x}" if x else "sd" for _, x in coordinates)]
    return Hierarchy(regression, person, np.stack(weights, axis=2), np.r_[axes[owner], axes], terms)


def prior_of(agent: SearchSpace, name: str) -> dict[str, float]:
    """A parameter's ``WIDTHS`` and the ``centre`` of its intercept, by ``group_priors``."""
    where, declared = f"{agent.model.__name__}.group_priors", agent.model.group_priors
    for key in declared.keys() - agent.ranges.keys():
        raise InputError(f"{where} names {key}, which is not fitted: {suggest(key, agent.ranges)}")
    own = dict(declared.get(name, {}))
    median = own.pop("median", None)
    for key, width in own.items():
        if key not in WIDTHS or not 0 < width < np.inf:
            raise InputError(
                f"{where} gives {name} {key}={width}: use median, or one of {', '.join(WIDTHS)} "
                "with a number above 0"
            )
    centre = 0.0 if median is None else z_of(agent, name, median, f"{where} has the median")
    return WIDTHS | {key: float(x) for key, x in own.items()} | {"centre": centre}


def z_of(agent: SearchSpace, name: str, value: float, source: str) -> float:
    """The z of a parameter's value. ``source`` begins the message for one out of range."""
    low, high = agent.ranges[name]
    if not low < value < high:
        raise InputError(f"{source} {value:g}, but {name} is fitted between {low:g} and {high:g}")
    position = position_of(agent.axes[agent.free.index(name)], value)
    return float(np.log(position / (1 - position)))


def positions(z: Floats) -> Floats:
    """The inverse of the logit."""
    return np.asarray(1 / (1 + np.exp(-z.clip(-MOST_Z, MOST_Z))))


def values_of(agent: SearchSpace, z: Floats) -> Floats:
    """``[..., axis]``: the parameters in their own units."""
    values = agent.values(positions(z))
    return np.stack([values[name] for name in agent.free], axis=-1)
