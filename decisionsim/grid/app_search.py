"""A search's templates for a Hydra app, and the settings of Hydra's Optuna sweeper.

That sweeper's package is not used: its releases each need an Optuna or a Hydra of their own. Its
config groups are registered here instead, so that an app that chooses them composes as it is.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import RangeSweep
from omegaconf import DictConfig, OmegaConf

from decisionsim.common.errors import InputError
from decisionsim.contract.task import Input, Task
from decisionsim.grid import apps, syntax
from decisionsim.grid.builder import PlanBuilder
from decisionsim.grid.conditions import Condition
from decisionsim.grid.search import Fill, dimension_of
from decisionsim.store.search import Dimension, Template

_SAMPLERS: dict[str, tuple[str, dict[str, Any]]] = {
    "tpe": ("TPE", {"n_startup_trials": 10, "n_ei_candidates": 24, "multivariate": None}),
    "random": ("Random", {}),
    "cmaes": ("CmaEs", dict.fromkeys(["x0", "sigma0", "restart_strategy", "use_separable_cma"])),
    "nsgaii": ("NSGAII", dict.fromkeys(["population_size", "mutation_prob", "crossover_prob"])),
    "gp": ("GP", dict.fromkeys(["n_startup_trials", "deterministic_objective"])),
    "qmc": ("QMC", dict.fromkeys(["qmc_type", "scramble"])),
}


def register_optuna_sweeper() -> None:
    """Add ``hydra/sweeper=optuna`` and its samplers to Hydra's store of configs."""
    sweeper = {
        "defaults": [{"sampler": "tpe"}, "_self_"],
        "_target_": apps.OPTUNA_SWEEPER,
        **{"direction": "minimize", "n_trials": 20, "n_jobs": 2, "max_failure_rate": 0.0},
        **dict.fromkeys(["storage", "study_name", "params", "search_space", "custom_search_space"]),
    }
    store = ConfigStore.instance()
    store.store(group="hydra/sweeper", name="optuna", node=sweeper, provider="decisionsim")
    for name, (kind, arguments) in _SAMPLERS.items():
        node = {"_target_": f"optuna.samplers.{kind}Sampler", "seed": None, **arguments}
        store.store(group="hydra/sweeper/sampler", name=name, node=node, provider="decisionsim")


def sweeper_settings(sweeper: DictConfig, given: set[str]) -> dict[str, Any]:
    """What the Optuna sweeper's config says of a search, unless one of our keys is ``given``."""
    for key in ("custom_search_space", "search_space"):
        if sweeper[key]:
            raise InputError(f"hydra.sweeper.{key} cannot be used: list hydra.sweeper.params")
    own: dict[str, Any] = {}
    if not given & {"minimise", "maximise"}:
        if (direction := sweeper.direction) not in ("minimize", "maximize"):
            raise InputError(
                f"hydra.sweeper.direction={direction} is not allowed: a search has one objective, "
                "so use minimize or maximize, or give a formula of the outputs as minimise="
            )
        own |= {"objective": "value", "direction": direction.replace("ize", "ise")}
    for ours, key, name in (
        ("samples", "n_trials", "samples"),
        ("search.batch", "n_jobs", "batch"),
    ):
        if ours not in given:
            if type(count := sweeper[key]) is not int or count < 1:
                raise InputError(f"hydra.sweeper.{key}={count} is not allowed: use 1 or more")
            own[name] = count
    if "search.sampler" not in given:
        sampler: Any = OmegaConf.to_container(sweeper.sampler, resolve=True)
        own["sampler"] = {key: value for key, value in sampler.items() if value is not None}
    return own


def _dimension(grid: apps.AppGrid, key: str) -> Dimension | None:
    """The Optuna sweeper searches every axis, and a range with its end."""
    if key in grid.spans:
        return dimension_of(key, grid.spans[key], is_whole=False)
    given, axis = grid.given[key], grid.axes[key]
    if grid.has_optuna and isinstance(values := given.override.value(), RangeSweep):
        limits: Any = values.start, values.stop, values.step
        kind = int if all(isinstance(each, int) for each in limits) else float
        if not (values.shuffle or limits[2] < 0):
            return Dimension(kind(limits[0]), kind(limits[1]), False, kind(limits[2]))
    if len(axis) > 1 and (grid.has_optuna or syntax.is_choice(given.word.partition("=")[2])):
        return Dimension(choices=[each.word.partition("=")[2] for each in axis])
    return None


def templates(
    grid: apps.AppGrid,
    rows: Sequence[Sequence[apps.Argument]],
    repeats: Mapping[str, list[int]],
    recipe: dict[str, Any],
    inputs: dict[str, Any],
) -> Iterator[tuple[dict[str, Any], int, Template]]:
    """One for each of a table's ``rows`` and each setting of the axes that are not searched.

    Each comes after that setting and its seed. ``inputs`` gets the configs that they refer to.
    """
    space = {key: found for key in grid.axes if (found := _dimension(grid, key))}
    groups = {key for key in space if grid.axes[key][0].is_composed}
    space = {key: space[key] for key in (space if grid.has_optuna else sorted(space))}
    space = {key: each for key, each in space.items() if key not in groups}
    axes = [axis[:1] if key in space else axis for key, axis in grid.axes.items()]
    callbacks = grid.callbacks()
    for row, job, seed in itertools.product(rows, itertools.product(*axes), repeats["seed"]):
        arguments = [*job, *row]
        own = {"base": grid.base(grid.groups_in(arguments)).stored, **callbacks}
        inputs |= {each.digest: each.value for each in own.values()}
        texts = dict(each.word.split("=", 1) for each in arguments)
        setting = {k.lstrip("+"): x for k, x in texts.items() if k not in {*space, *groups}}
        whole = recipe | {
            "arguments": [(each.word, each.is_composed) for each in arguments],
            "inputs": {name: each.digest for name, each in own.items()},
            "seed": seed,
        }
        chosen = {key: texts[key] for key in groups}
        template = Template(chosen, space, max(repeats["replicates"]), whole)
        yield setting | {"sweep.seed": seed}, seed, template


def filler(task: type[Task], builder: PlanBuilder, inputs: Mapping[str, Any], shown: Any) -> Fill:
    """``inputs`` has the stored configs. ``shown`` are further keys to give as columns."""
    configs: dict[str, apps.AppConfig] = {}

    def stored(digest: str) -> Input:
        found = Input(inputs[digest])
        found.digest = digest
        return found

    def fill(template: Template, values: Mapping[str, Any], replicates: int) -> list[int]:
        recipe, arguments = template.recipe, []
        for word, is_composed in recipe["arguments"]:
            if (key := word.partition("=")[0]) in values:
                arguments.append(apps.argument_of(key, values[key]))
            else:
                arguments.append(apps.Argument(word, apps.parsed(word), is_composed))
        own = {name: stored(digest) for name, digest in recipe["inputs"].items()}
        if (base := own.pop("base")).digest not in configs:
            configs[base.digest] = apps.AppConfig.of(base)
        job = apps.job_of(configs[base.digest], arguments, [], shown, own)
        if not job.is_kept(list(map(Condition, recipe["where"]))):
            return []
        return [builder.add_job(task, job.values, job.inputs, recipe["seed"], replicates)]

    return fill
