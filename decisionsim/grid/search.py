"""``design=search``: a plan that grows by a batch of candidates whenever all its cells have run.

A sampler's state is never stored. It is asked and told everything again, so the proposals follow
from the seed and the rows alone.
"""

import itertools
import json
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from decisionsim.common.contents import text_digest
from decisionsim.common.errors import InputError, RunError
from decisionsim.grid.axes import Interval, refuse_too_many
from decisionsim.grid.builder import PlanBuilder
from decisionsim.grid.settings import Settings
from decisionsim.grid.versions import Versions
from decisionsim.store.plan import Plan
from decisionsim.store.search import Candidate, Dimension, Search, Study, Template

SAMPLERS = {"tpe": "TPESampler", "cmaes": "CmaEsSampler", "gp": "GPSampler"}
SAMPLERS["random"] = "RandomSampler"
CONFIRMING_SHARE, FEWEST_CONFIRMING = 0.1, 3
HOPELESS = 32
"""A search stops after so many candidates, if none has a value."""
PROBES = 200
_GATHERED = "inputs", "files", "people", "places"

Fill = Callable[[Template, Mapping[str, Any], int], list[int]]
"""Adds a template's cells with these values and so many replicates. Returns their rows."""
Measure = Callable[[Plan, Sequence[Candidate]], list[float | None]]
"""The objective's value in candidates that have been run."""


class Hopeless(RunError):
    """None of a search's first candidates has a value."""


def dimension_of(key: str, span: Interval, *, is_whole: bool) -> Dimension:
    """What ``key=interval(a,b)`` searches."""
    if not (is_whole or span.is_whole):
        return Dimension(float(span.low), float(span.high), span.log)
    if (first := math.ceil(span.low)) > (last := math.floor(span.high)):
        raise InputError(f"{key}=interval({span.low},{span.high}) holds no whole number")
    return Dimension(first, last, span.log, 1)


def studies_of(found: Iterable[tuple[dict[str, Any], int, Template]]) -> list[Study]:
    """A study for each setting and seed. One agent of a choice may lack a key of the setting."""
    studies: list[Study] = []
    for setting, seed, template in sorted(found, key=lambda each: -len(each[0])):
        homes = [
            study
            for study in (studies if template.chosen else ())
            if study.seed == seed
            and all(template.chosen != other.chosen for other in study.templates)
            and all(repr(study.setting.get(key, x)) == repr(x) for key, x in setting.items())
        ]
        for study in homes:
            study.templates.append(template)
        studies += [] if homes else [Study(setting, seed, [template])]
    for study in studies:
        study.templates.sort(key=lambda template: sorted(template.chosen.items()))
    shared = {
        key
        for key, value in studies[0].setting.items()
        if all(repr(study.setting.get(key)) == repr(value) for study in studies)
    }
    return [
        study._replace(setting={k: x for k, x in study.setting.items() if k not in shared})
        for study in studies
    ]


def search_of(settings: Settings, studies: list[Study], **own: Any) -> Search:
    """The search that a command asks for. ``own`` replaces what the settings give."""
    if settings.precision.output:
        raise InputError("precision does not go with a search: set replicates")
    templates = [template for study in studies for template in study.templates]
    if not any(template.space or template.chosen for template in templates):
        raise InputError("a search needs an axis such as 'task.rate=interval(0,1)' or choice(a,b)")
    search = Search(
        settings.minimise or settings.maximise or "",
        "maximise" if settings.maximise else "minimise",
        {"_target_": f"optuna.samplers.{SAMPLERS[settings.search.sampler]}"},
        settings.search.batch,
        studies,
        settings.samples,
        0,
    )._replace(**own)
    if not search.objective:
        raise InputError("design=search needs minimise=OUTPUT or maximise=OUTPUT")
    refuse_too_many(search.samples * len(studies))
    if (confirm := settings.search.confirm) is None:
        work = search.samples * max(template.replicates for template in templates)
        confirm = max(int(CONFIRMING_SHARE * work), FEWEST_CONFIRMING)
    # Through JSON, so that the first candidates are made from just what the later ones will be.
    return Search.from_json(json.loads(json.dumps(search._replace(confirm=confirm))))


def first_plan(search: Search, builder: PlanBuilder, fill: Fill, versions: Versions) -> Plan:
    """The plan of the first batch or, if the folder has gone further, of the candidates there.

    The ``basis`` has the ids of some cells that no sampler chose, and so covers code and inputs.
    """
    refusals: list[InputError] = []
    probes = [_probe(x, fill, refusals) for study in search.studies for x in study.templates]
    if not any(probes):
        raise refusals[0] if refusals else InputError("where= keeps no cell of the search")
    ids = [builder.snapshot().cells["id"].tolist(), probes]
    search = search._replace(basis=text_digest(json.dumps([search[:5], ids], sort_keys=True)))
    builder.forget_cells()
    versions.describe(builder.plan)
    stored = [x.search for x in versions.plans if x.search and x.search.basis == search.basis]
    same = [x for x in stored if (x.samples, x.confirm) == (search.samples, search.confirm)]
    if known := max(same or stored, key=lambda x: len(x.candidates), default=None):
        candidates = [
            _filled(search, x, fill) for x in known.candidates if x.number < search.samples
        ]
        if any(candidate.cells for candidate in candidates):
            search = search._replace(candidates=candidates, winners=known.winners if same else None)
            _ask_winners(search, fill)
            return replace(builder.snapshot(), search=search)
    for grown in _steps(search, fill, None):
        return replace(builder.snapshot(), search=grown)
    raise InputError("where= keeps none of the search's candidates: raise samples")


def _probe(template: Template, fill: Fill, refusals: list[InputError]) -> list[int]:
    """The rows of the first allowed cell in a fixed series of points."""
    rng = random.Random(0)

    def drawn(dimension: Dimension) -> Any:
        low, high, _, step, choices = dimension
        if choices:
            return choices[int(rng.random() * len(choices))]
        distance = rng.random() * (high - low)
        return low + (step * int(distance / step) if step else distance)

    for _ in range(PROBES):
        try:
            values = {key: drawn(each) for key, each in template.space.items()}
            if rows := fill(template, values, template.replicates):
                return rows
        except InputError as error:
            refusals.append(error)
    return []


def further_plans(plan: Plan, builder: PlanBuilder, fill: Fill, measure: Measure) -> Iterator[Plan]:
    """Each has more cells than the last, whose work must be done before the next is asked for.

    ``builder`` is new, and ``plan`` has been run.
    """
    assert plan.search
    ids, stored = plan.cells["id"], plan.search.candidates
    values = dict(zip(map(_key, stored), measure(plan, stored), strict=True))

    def checked(candidate: Candidate, was: Candidate) -> None:
        if sorted(builder.ids_of(candidate.cells)) != sorted(ids[was.cells].tolist()):
            raise RunError("an input of the search is missing, or has changed: repeat its command")

    def told(batch: Sequence[Candidate]) -> list[float | None]:
        new = [candidate for candidate in batch if _key(candidate) not in values]
        values.update(zip(map(_key, new), measure(grown, new), strict=True))
        return [values[_key(candidate)] for candidate in batch]

    grown = plan
    for search in _steps(plan.search, fill, told, checked):
        built = builder.snapshot()
        grown = replace(
            plan,
            **{name: getattr(built, name) for name in ("cells", "parts", "needs", "input_sets")},
            **{name: getattr(plan, name) | getattr(built, name) for name in _GATHERED},
            search=search,
        )
        for name in built.tasks.keys() - plan.tasks.keys():
            plan.tasks[name], plan.code[name] = built.tasks[name], built.code[name]
        yield grown


def _key(candidate: Candidate) -> str:
    return repr(candidate[:4])


def _steps(
    search: Search,
    fill: Fill,
    measure: Callable[[Sequence[Candidate]], list[float | None]] | None,
    check: Callable[[Candidate, Candidate], None] | None = None,
) -> Iterator[Search]:
    """The search whenever it has new cells to run. Without ``measure``, only the first time.

    Stored candidates stand for as long as those before them have the values that they had.
    """
    from decisionsim.grid.samplers import Sampler

    samplers = [Sampler(search, study) for study in search.studies]
    stored, candidates = (
        {candidate[:2]: candidate for candidate in search.candidates},
        list[Candidate](),
    )
    for first in range(0, search.samples, search.batch):
        batch, numbers = [], range(first, min(first + search.batch, search.samples))
        for (study, sampler), number in itertools.product(enumerate(samplers), numbers):
            candidate = Candidate(study, number, *sampler.ask(number), [])
            if (was := stored.get(candidate[:2])) and _key(was) != _key(candidate):
                sampler.insist(candidate := was)
            batch.append(_filled(search, candidate._replace(is_told=False, value=None), fill))
            if was and check:
                check(batch[-1], was)
        if any(candidate.cells and candidate[:2] not in stored for candidate in batch):
            yield search._replace(candidates=candidates + batch, winners=None)
        values = measure(batch) if measure else [None] * len(batch)
        for candidate, value in zip(batch, values, strict=True):
            candidates.append(candidate._replace(is_told=True, value=value))
            samplers[candidate.study].tell(candidates[-1])
            if (was := stored.get(candidate[:2])) and was.is_told and was.value != value:
                stored = {k: x for k, x in stored.items() if k[0] != candidate.study}
        if (
            all(x.value is None for x in candidates)
            and sum(bool(x.cells) for x in candidates) >= HOPELESS
        ):
            raise Hopeless(f"the search stopped, as no candidate has a value of {search.objective}")
    if measure:
        search = search._replace(candidates=candidates, winners=_winners(search, candidates))
        _ask_winners(search, fill)
        yield search


def _filled(search: Search, candidate: Candidate, fill: Fill) -> Candidate:
    """Each value has been checked by itself, but a model may refuse a combination."""
    template = search.template_of(candidate)
    try:
        return candidate._replace(cells=fill(template, candidate.values, template.replicates))
    except InputError:
        return candidate._replace(cells=[])


def _winners(search: Search, candidates: list[Candidate]) -> list[int]:
    sign, best = 1 if search.direction == "minimise" else -1, dict[int, tuple[float, int]]()
    for at, candidate in enumerate(candidates):
        if candidate.value is not None:
            own = sign * candidate.value, at
            best[candidate.study] = min(own, best.get(candidate.study, own))
    return [at for _, (_, at) in sorted(best.items())]


def _ask_winners(search: Search, fill: Fill) -> None:
    for candidate in (search.candidates[at] for at in search.winners or ()):
        template = search.template_of(candidate)
        fill(template, candidate.values, template.replicates + search.confirm)
