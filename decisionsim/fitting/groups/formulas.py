"""From the formulas of ``task.effects`` to a ``Design``. formulaic reads and evaluates them.

    group + age                  acts on every free parameter
    group; beta ~ group * age    and this on beta in its place; ``beta ~ 1`` is no effect

Predictors are centred, so the intercept is the typical person's, and a main effect is the mean over
any factor that it interacts with. A factor's effects are differences from its first level. Numbers
count in their own SDs, unless they have only two values, which makes them a factor.
"""

import ast
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.task import PEOPLE
from decisionsim.fitting.groups.hierarchy import INTERCEPT, Design

Term = tuple[str, ...]
"""The factors that are multiplied, each as the formula writes it."""
MOST_COORDINATES = 48


class Effects(NamedTuple):
    """What ``task.effects`` asks for."""

    text: str
    terms: dict[str | None, list[Term]]  # by parameter; ``None`` stands for the others
    variables: list[str]  # the columns that it reads
    of_people: set[str]  # those that it names as ``people.NAME``

    def error(self, problem: str) -> InputError:
        """That names the key and its value."""
        return InputError(f"task.effects={self.text}: {problem}")


class _Column(NamedTuple):
    name: str
    values: Floats  # [session]
    is_within: bool


def read_effects(text: str | None, parameters: Sequence[str]) -> Effects:
    """``parameters`` are those that a formula may be for."""
    found = Effects(text or "1", {None: []}, [], set())
    if not text:
        return found
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    prefix = rf"(?<![\w.]){re.escape(PEOPLE)}"
    named = re.findall(rf"{prefix}`([^`]+)`|`{prefix}([^`]+)`|{prefix}(\w+)", text)
    found.of_people.update(map("".join, named))
    given: set[str | None] = set()
    for part in filter(str.strip, re.sub(prefix, "", text).split(";")):
        left, _, right = part.rpartition("~")
        try:
            formula: Any = Formula(right)
            terms = [tuple(factor.expr for factor in term.factors) for term in formula]
            variables = sorted({x for term in formula for f in term.factors for x in _read_by(f)})
        except (FormulaicError, SyntaxError, AttributeError) as error:
            reason = str(error).splitlines()[0].rstrip(".")
            remedy = "write a formula such as group + age, with any odd name in backticks"
            if "|" in right:
                remedy = "write a formula without (... | ...), as people's own effects are implied"
            raise found.error(f"{reason}; {remedy}") from None
        if ("1",) not in terms:
            raise found.error("each parameter has an intercept, which cannot be removed")
        terms.remove(("1",))
        for name in re.findall(r"([\w.]+)\s*(?:\^|\*\*)\s*\d", right):
            if (name,) in terms and not any("**" in x for term in terms for x in term):
                raise found.error(f"in a formula, a square is written I({name}**2)")
        for term in terms:
            for rest in itertools.combinations(term, len(term) - 1):
                if rest and set(rest) not in map(set, terms):
                    raise found.error(f"an interaction needs its parts: write {' * '.join(term)}")
        for name in [x.strip() for x in left.split("+")] if left.strip() else [None]:
            if name and name not in parameters:
                raise found.error(f"{name} is not a fitted parameter: {suggest(name, parameters)}")
            if name in given:
                raise found.error(f"{name or 'every parameter'} has two formulas: join them by +")
            given.add(name)
            found.terms[name] = terms
        found.variables.extend(name for name in variables if name not in found.variables)
    return found


def _read_by(factor: Any) -> Iterator[str]:
    """The columns that a factor names. formulaic's own list cuts ``bdi.total`` at its dot, and
    lacks the arguments of ``scale`` and its like."""
    if factor.eval_method.value == "lookup":
        yield factor.expr
    elif factor.eval_method.value == "python":
        yield from re.findall("`(.*?)`", factor.expr)
        nodes = list(ast.walk(ast.parse(re.sub("`.*?`", "()", factor.expr))))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        names = (x.id for x in nodes if isinstance(x, ast.Name) and x not in called)
        yield from (name for name in names if name not in ("np", "contr"))


def design_of(
    effects: Effects,
    free: Sequence[str],
    person: Ints,
    table: Mapping[str, Sequence[Any]],
    conditions: Mapping[str, tuple[Sequence[str], Sequence[str]]],
) -> Design:
    """``person`` numbers each session's. ``table`` has the variables' values for each session.

    ``conditions`` are further factors, which act on every parameter: each session's level, and
    the levels in order.
    """
    firsts = np.unique(person, return_index=True)[1]

    def coded(name: str, values: Floats, levels: Sequence[str]) -> list[_Column]:
        is_within = bool((values != values[firsts][person]).any())
        if levels:
            names = [f"{name}[{level} - {levels[0]}]" for level in levels[1:]]
            centred = [(values == at) - 1 / len(levels) for at in range(1, len(levels))]
            return [_Column(*pair, is_within) for pair in zip(names, centred, strict=True)]
        counted = values if is_within else values[firsts]
        return [_Column(name, (values - counted.mean()) / counted.std(ddof=1), is_within)]

    used = {name: effects.terms.get(name, effects.terms[None]) for name in free}
    factors = {x: None for own in used.values() for term in own for x in term}
    columns = {factor: _evaluate(effects, factor, table, coded) for factor in factors}
    implied: list[list[_Column]] = []
    for name, (labels, levels) in conditions.items():
        implied += [[x] for x in coded(name, np.array(list(map(levels.index, labels))), levels)]
    terms = {}
    for name, own in used.items():
        products = [x for term in own for x in itertools.product(*map(columns.__getitem__, term))]
        terms[name] = [_product(x, firsts, len(person)) for x in ([], *products, *implied)]
        _refuse_overlap(effects, terms[name], person)
    size = sum(len({term["varies"] for term in own}) for own in terms.values())
    if size > MOST_COORDINATES:
        raise effects.error(
            f"each person would have {size} intercepts and effects of their own, and the limit is "
            f"{MOST_COORDINATES}: use fewer conditions, or give them to fewer parameters"
        )
    return {"person": person.tolist(), "terms": terms}


def _evaluate(
    effects: Effects,
    factor: str,
    table: Mapping[str, Sequence[Any]],
    coded: Callable[[str, Floats, Sequence[str]], list[_Column]],
) -> list[_Column]:
    import pandas as pd
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    try:
        with warnings.catch_warnings(action="ignore"):
            source = f"`{factor}`" if factor in table else f"{{{factor}}}"
            matrix = model_matrix(source, pd.DataFrame(table), context={}, na_action="ignore")
        values = matrix.to_numpy(float)[:, 1:]
    except (FormulaicError, ValueError, TypeError) as error:
        raise effects.error(str(error).splitlines()[0]) from None
    if not np.isfinite(values).all():
        raise effects.error(f"{factor} is not a finite number for every participant")
    if not values.size or not np.ptp(values, axis=0).all():
        raise effects.error(f"{factor} is the same for all who are fitted, so it has no effect")
    for state in matrix.model_spec.factor_contrasts.values():
        names = [str(x).rpartition("[T.")[2][:-1] for x in matrix.columns[1:]]
        base = [str(level) for level in state.levels if str(level) not in names]
        if len(base) != 1:
            raise effects.error(f"{factor} must have treatment contrasts, which are then centred")
        name = str(min(matrix.model_spec.required_variables))
        return coded(name, values @ np.arange(1, len(names) + 1), [*base, *names])
    found = []
    for name, column in zip(matrix.columns[1:], values.T, strict=True):
        levels, places = np.unique(column, return_inverse=True)
        has_two = len(levels) == 2
        found += coded(
            name, 1.0 * places if has_two else column, [f"{x:g}" for x in levels if has_two]
        )
    return found


def _product(columns: Sequence[_Column], firsts: Ints, sessions: int) -> dict[str, Any]:
    within = [each for each in columns if each.is_within]
    between = [each.values[firsts] for each in columns if not each.is_within]
    return {
        "name": ":".join(each.name for each in columns) or INTERCEPT,
        "varies": ":".join(sorted(each.name for each in within)),
        # Rounding keeps a cell's identity the same on any processor.
        "within": np.prod([np.ones(sessions), *(x.values for x in within)], 0).round(9).tolist(),
        "between": np.prod([np.ones(len(firsts)), *between], 0).round(9).tolist(),
    }


def _refuse_overlap(effects: Effects, terms: Sequence[Mapping[str, Any]], person: Ints) -> None:
    columns = np.array([np.array(term["between"])[person] * term["within"] for term in terms])
    for count, term in enumerate(terms, 1):
        if np.linalg.matrix_rank(columns[:count], 1e-6) < count:
            raise effects.error(
                f"in these participants {term['name']} follows from the terms before it, so their "
                "effects cannot be told apart: leave one out"
            )
