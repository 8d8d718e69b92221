"""The table of a group's intercepts, effects and SDs."""

from typing import Any

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.fitting.groups.convergence import Posterior
from decisionsim.fitting.groups.hierarchy import INTERCEPT, Hierarchy, values_of
from decisionsim.fitting.ranges import SearchSpace

ENDS = (0.025, 0.975)
PERCENTILES = {"group_median": 0.0, "group_low": -1.959964, "group_high": 1.959964}


def effects_table(agent: SearchSpace, hierarchy: Hierarchy, found: Posterior) -> dict[str, Any]:
    """A row for each variable of the group, in the order of a draw."""
    draws = found.group.reshape(-1, found.group.shape[2])
    mean, sd, own = draws.mean(axis=0), draws.std(axis=0), in_own_units(agent, hierarchy, draws)
    model, count = hierarchy.regression, len(hierarchy.regression.owner)
    # A normal prior gives this share of the precision, and pulls the mean by so many SDs.
    widths, centres = np.r_[model.width, model.scale], np.r_[model.centre, 0 * model.scale]
    share, pull = (sd / widths) ** 2, abs(mean - centres) * sd / widths**2
    # The priors of other terms count too, as where two nearly coincide.
    covariance = np.cov(draws.T / widths[:, None])[:count, :count]
    share[:count] = (covariance**2).sum(axis=0) / covariance.diagonal()
    share[count:] /= 1 - 2 / np.pi  # the variance of a half-normal
    return {
        "parameter": [agent.free[axis] for axis in hierarchy.axis],
        "term": hierarchy.terms,
        "mean": mean,
        "sd": sd,
        **dict(zip(("low", "high"), np.quantile(draws, ENDS, axis=0), strict=True)),
        "p_positive": (draws > 0).mean(axis=0),
        "rhat": found.rhat[: len(mean)],
        "ess": found.ess[: len(mean)],
        "value": own.mean(axis=0),
        **dict(zip(("value_low", "value_high"), np.quantile(own, ENDS, axis=0), strict=True)),
        "prior_decides": (share > 0.5) | (pull > 0.5),
    }


def in_own_units(agent: SearchSpace, hierarchy: Hierarchy, group: Floats) -> Floats:
    """``[draw, variable]``: for an intercept the typical person's value. For an effect or an SD,
    the change in that value from half of it below the intercept to half of it above."""
    is_intercept = np.array(hierarchy.terms) == INTERCEPT
    typical, own = group[:, is_intercept], np.empty(group.shape)
    for at, axis in enumerate(hierarchy.axis):
        half = group[:, at, None] / 2
        own[:, at] = (values_of(agent, typical + half) - values_of(agent, typical - half))[:, axis]
    own[:, is_intercept] = values_of(agent, typical)
    return own


def percentiles(agent: SearchSpace, hierarchy: Hierarchy, group: Floats) -> dict[str, Floats]:
    """``[session, axis]``: of the people who are like its own in all predictors."""
    middle = hierarchy.z(hierarchy.means(group))
    sd = np.sqrt(hierarchy.weights**2 @ hierarchy.spreads(group) ** 2)
    return {name: values_of(agent, middle + far * sd) for name, far in PERCENTILES.items()}
