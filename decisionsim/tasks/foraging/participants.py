"""Giving each participant a cell, with the inputs that it reads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from decisionsim.common.errors import InputError
from decisionsim.contract.params import show
from decisionsim.contract.task import Cell, Input, Reader, digest
from decisionsim.fitting.workflow import selected
from decisionsim.tasks.foraging import depletion, jspsych, tables
from decisionsim.tasks.foraging.course import UNKNOWN, Visits, galaxy_types
from decisionsim.tasks.foraging.design import Patches
from decisionsim.tasks.foraging.params import TYPES, Participants, Space

EXAMPLE = Path(__file__).with_name("simulated_digs.csv")
DEFAULT_FOLDS = 10


def _data_path(env: Participants) -> Path:
    if env.data is None:
        raise InputError(
            "env.data needs a value: use a table of digs, a folder of jsPsych logs, or "
            "env.data=example for simulated participants"
        )
    return EXAMPLE if env.data == Path("example") and not env.data.exists() else Path(env.data)


def _beside_data(env: Participants, name: str) -> Path | None:
    data = _data_path(env)
    return next((p for p in (data / name, data.absolute().parent / name) if p.is_file()), None)


def side_input(
    env: Space, key: str, name: str, parse: Callable[..., Any], read: Reader
) -> dict[str, Input]:
    """The file that ``env.<key>`` names, else one called ``name`` beside the data, else nothing."""
    path = getattr(env, key, None)
    if path is None and isinstance(env, Participants) and (path := _beside_data(env, name)):
        read.note("Found beside the data:", f"{name}, used as env.{key}")
    return dict(read.file(parse, path)) if path else {}


def order_input(env: Space, read: Reader) -> dict[str, Input]:
    """The input ``order``, the planets' types, if there is a file of them."""
    return side_input(env, "order", "planet_order.csv", tables.read_order, read)


def _parts(env: Participants, read: Reader) -> Mapping[str, Input]:
    path = _data_path(env)
    if path == EXAMPLE:
        read.note("Data:", "the example participants are simulated, not people")
    if not path.is_dir():
        return read.file(tables.read_digs, path, env.columns)
    if not (order := order_input(env, read)):
        raise InputError(
            "raw logs hold no planet types: set env.order to a table of true_planet and galaxy"
        )
    parts = read.file(
        jspsych.read_logs, path, env.exclude, tuple(order["order"].value), env.planets_per_block
    )
    for line in parts[jspsych.EXCLUDED].value:
        read.note("Excluded:", line)
    return parts


def _order_in(visits: list[Input]) -> Input:
    """The planets' types as far as the participants saw them and agree."""
    seen: dict[int, set[int]] = {}
    for each in visits:
        for number, galaxy in zip(each.value["true_planet"], each.value["galaxy"], strict=True):
            seen.setdefault(number, set()).add(galaxy)
    if any(len(kinds) > 1 for kinds in seen.values()):
        return Input([])  # everyone had an order of their own
    return Input([min(seen.get(number, {UNKNOWN})) for number in range(max(seen) + 1)])


class Everyone(NamedTuple):
    """What the data hold, once they have been checked."""

    parts: Mapping[str, Input]  # of the data
    names: list[str]
    order: dict[str, Input]  # of the planets, if the clock needs it
    round_rewards: bool
    contradiction: str  # between the rewards and env.decay, if there is one


def _everyone(env: Participants, read: Reader) -> Everyone:
    parts, order = _parts(env, read), {}
    names = [name for name in parts if name + tables.TIMES in parts]
    _check_planets(env, {name: parts[name].value for name in names})
    if env.visits == "clock":
        order = order_input(env, read) or {"order": _order_in([parts[name] for name in names])}
    types, round_rewards, contradiction = galaxy_types(env), env.round_rewards, ""
    for name in names:
        visits = parts[name].value
        digs = depletion.Digs.of(visits["rewards"], [types[each] for each in visits["galaxy"]])
        round_rewards = round_rewards and depletion.allows_rounding(digs)
        contradiction = contradiction or _contradiction(env, name, visits, digs)
    return Everyone(parts, names, order, round_rewards, contradiction)


def _contradiction(env: Participants, name: str, visits: Visits, digs: depletion.Digs) -> str:
    if not (odd := depletion.contradictions(digs)).any():
        return ""
    at = int(odd.argmax())
    planet = int((digs.done[: at + 1] == 0).sum()) - 1
    key = f"decay.{TYPES[visits['galaxy'][planet]]}"
    return (
        f"{odd.sum()} of the {len(odd)} rewards of participant {name} contradict the decays, such "
        f"as {digs.reward[at]:g} after {digs.previous[at]:g} on planet "
        f"{visits['true_planet'][planet]} with env.{key}={show(env.flat[key])}: set env.decay, or "
        "describe the task by env=patches"
    )


def _check_planets(env: Participants, visits: Mapping[str, Mapping[str, Any]]) -> None:
    """Other tables are looked up by ``true_planet``, so all must number the planets alike."""
    path = env.order or _beside_data(env, "planet_order.csv")
    order = dict(enumerate(tables.read_order(path)["order"].value)) if path else {}
    seen = [
        (name, number, galaxy)
        for name, own in visits.items()
        for number, galaxy in zip(own["true_planet"], own["galaxy"], strict=True)
    ]
    differing = [each for each in seen if order.get(each[1], each[2]) != each[2]]
    fits_if_lowered = all(order.get(number - 1, galaxy) == galaxy for _, number, galaxy in seen)
    table = path or env.benchmark_decays or _beside_data(env, "benchmark_decays.csv")
    if table and fits_if_lowered and min(number for _, number, _ in seen) == 1:
        raise InputError(
            f"{env.data} counts {env.columns.true_planet} from 1, but {table} counts planets "
            "from 0: subtract 1 from that column"
        )
    if differing and (env.order or env.visits == "clock"):
        name, number, galaxy = differing[0]
        raise InputError(
            f"planet {number} of participant {name} is {TYPES[galaxy]} in {env.data}, but "
            f"{TYPES[order[number]]} in {path}: both must number the same planets, from 0"
        )


def chosen(env: Participants, read: Reader) -> list[str]:
    """Those of the data's participants that ``env.participant`` asks for."""
    names = read.once(_everyone, env.but(participant=None), read).names
    return selected("env.participant", env.participant, names, env.data)


def cells(cell: Cell, read: Reader, *, times: bool = False) -> Iterator[Cell]:
    """``times`` is for scoring participants' own digs, which reads their decision times."""
    everyone = read.once(_everyone, cell.env.but(participant=None), read)
    env = cell.env
    if everyone.contradiction and not times:
        raise InputError(everyone.contradiction)
    if everyone.contradiction:
        read.note("The benchmark expects other rewards:", everyone.contradiction)
    if env.round_rewards and not (everyone.round_rewards or times):
        env = env.but(round_rewards=False)
        read.note("Data:", "rewards were not rounded dig by dig, so env.round_rewards is false")
    for name in chosen(cell.env, read):
        inputs = {"visits": everyone.parts[name]}
        if times:
            inputs["times"] = everyone.parts[name + tables.TIMES]
        elif everyone.order:
            _check_numbering(env, name, inputs["visits"].value)
            inputs |= everyone.order
        yield replace(cell, env=env.but(participant=name), inputs=inputs)


def _check_numbering(env: Participants, name: str, visits: Mapping[str, Any]) -> None:
    for number, block in zip(visits["true_planet"], visits["block"], strict=True):
        if number // env.planets_per_block + 1 != block or block > env.blocks:
            raise InputError(
                f"participant {name} has planet {number} in block {block}, but "
                f"env.visits=clock needs {env.blocks} blocks (env.blocks) of "
                f"{env.planets_per_block} planets "
                "(env.planets_per_block), blocks counted from 1 and planets from 0"
            )


def random_folds(seed: int, name: str, planets: tuple[int, ...], count: int) -> list[int]:
    """Of nearly equal size, and the same for every model."""
    shuffled = sorted(planets, key=lambda planet: digest(["fold", seed, name, planet]))
    folds = {planet: place % count for place, planet in enumerate(shuffled)}
    return [folds[planet] for planet in planets]


def with_folds(cell: Cell, read: Reader) -> Cell:
    """The cell with the input ``folds``: each planet's, from a file or at random."""
    env, planets = cell.env, tuple(cell.inputs["visits"].value["true_planet"])
    count = int(env.folds.name) if str(env.folds).isdecimal() else DEFAULT_FOLDS
    if not str(env.folds).isdecimal():
        if isinstance(env, Patches):
            columns = env.columns.participant, "true_planet"
        else:
            columns = env.columns.sub_num, env.columns.true_planet
        if given := read.file(tables.read_folds, env.folds, *columns).get(env.participant):
            folds = dict(given.value)
            if left := set(planets) - set(folds):
                raise InputError(
                    f"{env.folds} has no fold for planet {min(left)} "
                    f"of participant {env.participant}"
                )
            labels = sorted({folds[planet] for planet in planets})
            if len(labels) < 2:
                raise InputError(f"{env.folds} gives participant {env.participant} only one fold")
            return cell.reading(folds=Input([labels.index(folds[planet]) for planet in planets]))
        read.note(f"Not in {env.folds.name}, so split at random:", f"participant {env.participant}")
    if not 2 <= count <= len(planets):
        raise InputError(
            f"env.folds={count} is not allowed: use from 2 to the number of planets, "
            f"which is {len(planets)} for participant {env.participant}"
        )
    return cell.reading(
        folds=Input(read.once(random_folds, cell.seed, env.participant, planets, count))
    )
