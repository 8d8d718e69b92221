"""Patch-leaving designs other than Harhen and Bornstein's, as their authors describe them."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Params, param, show
from decisionsim.tasks.foraging.params import MAX_STAY


class PatchColumns(Params):
    """What the table calls each column."""

    participant: str = param("column of the participant's id", output_switch=True)
    type: str | None = param("column of the patch's type; null for one type", output_switch=True)
    digs: str | None = param("with a row per patch: column of its digs", output_switch=True)
    seconds: str | None = param("in place of digs: column of the time spent", output_switch=True)
    patch: str = param("with a row per dig: column of the patch's number", output_switch=True)
    reward: str = param("with a row per dig: column of the reward", output_switch=True)
    block: str | None = param(
        "column of the block; with null, each change of condition starts one", output_switch=True
    )
    condition: str | None = param("column of the condition, if any", output_switch=True)
    factors: tuple[str, ...] | None = param(
        "further columns by which the report compares stays", output_switch=True
    )


class PatchType(NamedTuple):
    """The next reward is expected to be ``decay * reward - drop``."""

    first_reward: float
    decay: float
    drop: float
    shape_a: float = 0.0  # of the Beta distribution of decays, if they are sampled
    shape_b: float = 0.0


class Patches(Params):
    """The patches that participants met in a design that you describe."""

    data: Path | None = param("a table with a row per patch or per dig, in the order of time")
    participant: str | None = param("a participant's id; null takes them all")
    columns: PatchColumns
    types: tuple[str, ...] | None = param("the entries of the type column, in the order of lists")
    first_reward: tuple[float, ...] = param("first reward, by type", above=0, max=1e9)
    first_reward_sd: float = param("standard deviation of the first reward", min=0, max=1e9)
    depletion: Literal["linear", "exponential", "sampled"] = param("how rewards fall with each dig")
    rate: tuple[float, ...] = param(
        "by type: a dig subtracts rate (linear), multiplies by exp(-rate) (exponential), or "
        "multiplies by a Beta draw with the mean rate (sampled)",
        min=1e-4,
        max=1e9,
    )
    rate_sd: tuple[float, ...] | None = param("by type: SD of sampled decays", min=1e-3, below=0.5)
    conditions: tuple[str, ...] | None = param(
        "the entries of the condition column, in the order of lists"
    )
    condition_names: tuple[str, ...] | None = param(
        "what results call the conditions; null keeps the entries", output_switch=True
    )
    travel_time: tuple[float, ...] = param("seconds between patches, by condition", min=0, max=1e6)
    dig_time: float = param("seconds that one dig takes", above=0, max=1e6)
    longest_stay: int = param("most digs that a model makes in a patch", min=1, max=MAX_STAY)
    blocks_cut_stays: bool = param("whether a block's end cut its last stay short")

    def __post_init__(self) -> None:
        if self.columns.digs and self.columns.seconds:
            raise InputError("env.columns.digs and env.columns.seconds exclude each other: set one")
        if (self.depletion == "sampled") != (self.rate_sd is not None):
            raise InputError("env.rate_sd is needed with env.depletion=sampled, and only then")
        for key, column in (("types", "type"), ("conditions", "condition")):
            entries = self.flat[key] or ()
            if len(set(entries)) < len(entries):
                raise InputError(f"env.{key}={show(entries)} is not allowed: list each entry once")
            if entries and self.flat[f"columns.{column}"] is None:
                raise InputError(f"env.{key} needs env.columns.{column}, the column that has them")
        if self.condition_names and len(set(self.condition_names)) != len(self.conditions or ()):
            raise InputError(
                "env.condition_names needs a different name for each of env.conditions"
            )
        self.each("travel_time", "conditions")
        for kind in self.patch_types:
            if kind.first_reward > 100 * MAX_STAY * kind.drop > 0:
                raise InputError(f"env.rate={show(self.rate)} is too small to deplete a patch")

    def each(self, key: str, labels: str) -> tuple[Any, ...]:
        """The list ``key``, with a value for each of the list ``labels``. One value serves all."""
        values, count = self.flat[key], len(self.flat[labels] or [""])
        if len(values) not in (1, count):
            raise InputError(
                f"env.{key}={show(values)} is not allowed: give one value, "
                f"or one for each of env.{labels}={show(self.flat[labels])}"
            )
        return tuple(values) * (count // len(values))

    @cached_property
    def patch_types(self) -> tuple[PatchType, ...]:
        """One for each of ``types``."""
        pairs = zip(self.each("first_reward", "types"), self.each("rate", "types"), strict=True)
        if self.depletion == "linear":
            return tuple(PatchType(first, 1.0, rate) for first, rate in pairs)
        if self.depletion == "exponential":
            return tuple(PatchType(first, math.exp(-rate), 0.0) for first, rate in pairs)
        spreads = self.each("rate_sd", "types")
        return tuple(
            PatchType(first, mean, 0.0, *_beta_shapes(mean, sd))
            for (first, mean), sd in zip(pairs, spreads, strict=True)
        )


def _beta_shapes(mean: float, sd: float) -> tuple[float, float]:
    size = mean * (1 - mean) / sd**2 - 1
    if mean >= 1 or min(mean, 1 - mean) * size < 1:
        raise InputError(
            f"env.rate={mean} with env.rate_sd={sd} is not allowed: sampled decays need a mean "
            "below 1, and an SD small enough for a Beta distribution with one peak"
        )
    return mean * size, (1 - mean) * size


class PatchesInFolds(Patches):
    """The patches that participants met in a design that you describe, split into folds."""

    name = "patches"
    folds: Path = param("a number, or a table of the id, true_planet and fold", default=Path("10"))
