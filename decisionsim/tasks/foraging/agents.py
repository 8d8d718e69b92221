"""The paper's four foragers. The adaptive one's kernels are in ``adaptive.py``."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from decisionsim.common.arrays import Records
from decisionsim.contract.compiled_model import static_methods
from decisionsim.contract.params import param
from decisionsim.fitting.model import Memory, Theta
from decisionsim.kernels.records import record
from decisionsim.tasks.foraging.model import Dig, ForagingModel, Rng

Update = Literal["published", "printed"]
BY_TASK = "; null follows the task's rewards"


class Mvt(ForagingModel):
    """The marginal value theorem, told each planet's type. It scores participants' own digs."""

    @staticmethod
    def stay(theta: Theta, memory: Memory, dig: Dig, rng: Rng) -> bool:
        return dig.benchmark_stays


class Adaptive(ForagingModel):
    """Infers clusters of planets, and discounts the future more when unsure which it is in."""

    _required = ()
    alpha: float = param("prior weight of a new cluster", min=0, max=1e9, fit=(0, 10), scale="log")
    gamma_base: float = param(
        "logit of the discount factor when certain", fit=(-2, 10), scale="asinh"
    )
    gamma_coef: float = param(
        "fall of the discount factor's logit per nat of uncertainty", fit=(-1, 3), scale="asinh"
    )
    n_particles: int = param("hypotheses about the clusters", default=1, min=1, max=1000)
    update: Update = param(
        "a cluster's update: the authors' code, or the conjugate form", default="published"
    )
    initial_time: float = param("seconds that the reward rate starts with", default=7.0, min=0)

    def memory(self, planets: int) -> Memory:
        from decisionsim.tasks.foraging import adaptive

        return adaptive.memory(self.n_particles, planets)

    @classmethod
    def _packaged(cls) -> dict[str, Callable[..., Any]]:
        from decisionsim.tasks.foraging import adaptive

        return {name: getattr(adaptive, name) for name in static_methods(cls)}


class MvtLearn(ForagingModel):
    """Learns the reward rate by a delta rule and the decay by averaging; chooses by softmax."""

    _required = ()
    name = "mvt_learn"
    alpha: float = param("learning rate, per second", min=0, max=1, fit=(0, 1), scale="log")
    beta: float = param("inverse temperature", min=0, fit=(0, 20), scale="log")
    c: float = param("bias toward staying", fit=(-3, 3), scale="asinh")
    initial_rate: float | None = param(
        f"reward per second expected at first{BY_TASK}", default=None
    )

    def memory(self, planets: int) -> Records:
        return np.zeros(
            1,
            record(
                [(name, float) for name in ("rate", "decays", "count", "far", "keep", "keep_far")]
            ),
        )

    @classmethod
    def _packaged(cls) -> dict[str, Callable[..., Any]]:
        from decisionsim.tasks.foraging import learners

        return {
            "start": learners.mvt_start,
            "stay": learners.mvt_stay,
            "expect": learners.mvt_expect,
        }


class Td(ForagingModel):
    """Learns the values of staying, by size of the last reward, and of leaving."""

    _required = ()
    alpha: float = param("learning rate", min=0, max=1, fit=(0, 1))
    beta: float = param("inverse temperature", min=0, fit=(0, 20), scale="log")
    gamma: float = param("discount factor, per second", min=0, below=1, fit=(0, 1), scale="logit")
    c: float = param("bias toward staying", fit=(-3, 3), scale="asinh")
    update: Update = param(
        "which value learns: the authors' code, or their equation", default="published"
    )
    initial_rate: float | None = param(
        f"values start at this rate over 1 - gamma{BY_TASK}", default=None
    )
    bin_unit: float | None = param(
        f"states are rewards from 1, 2, 3, 5, 9, 17, 34 and 68 times this{BY_TASK}",
        default=None,
        above=0,
        neutral=1.0,
    )

    def memory(self, planets: int) -> Records:
        scalars = [(name, float) for name in ("p_stay", "far", "discount", "discount_far")]
        return np.zeros(1, record([("value", float, 10), ("last", int), *scalars]))

    @classmethod
    def _packaged(cls) -> dict[str, Callable[..., Any]]:
        from decisionsim.tasks.foraging import learners

        return {"start": learners.td_start, "stay": learners.td_stay}


FITTED: tuple[type[ForagingModel], ...] = (Adaptive, MvtLearn, Td)
