"""What must not leave with a report, and what its reader should know that the folder holds."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from decisionsim.common.privacy import Redactor
from decisionsim.contract.task import digest
from decisionsim.results.catalog import Catalog
from decisionsim.results.cell_parameters import CellParameters
from decisionsim.store.plan import Plan

_PLACEMENT = re.compile(r"[+~]*(sweep\.)?(backend|out|hydra\.(launcher|job|run))(\.[^=]*)?(=|$)")


def without_paths(text: str) -> str:
    """``text`` with its absolute paths shortened, and its secrets hidden."""
    return Redactor()(text)


def public_command(words: list[str]) -> list[str]:
    """Without where the sweep ran, which changes no result and may hold accounts and tokens."""
    return [without_paths(word) for word in words if not _PLACEMENT.match(word)]


def make_public(cells: CellParameters) -> None:
    """A parameter that is an absolute path keeps its last name, and a digest of the rest."""
    redact = Redactor()

    def public(value: object) -> object:
        if isinstance(value, list):
            return list(map(public, value))
        if not isinstance(value, str) or (short := redact(f'"{value}"')[1:-1]) == value:
            return value
        return f"{short}@{digest(value)[:6]}"

    def converted(values: pa.Array) -> pa.Array:
        texts = values if values.type == pa.string() else pc.list_flatten(values)
        if all(public(text) == text for text in pc.unique(texts).to_pylist()):
            return values
        return pa.array(list(map(public, values.to_pylist())), values.type)

    for field in cells.schema:
        if field.name != "cell_id" and field.type in (pa.string(), pa.list_(pa.string())):
            cells.convert(field.name, converted)


def participants(plans: Iterable[Plan]) -> set[str]:
    """The ids of the people whose data the plans hold."""
    blocks = (block for plan in plans if plan.inputs for block in plan.parts.blocks)
    return {str(x) for each in blocks for x in each.columns.get("participant", ()) if x is not None}


def held_data(catalog: Catalog) -> str:
    """A line on the input that the folders hold, in any plan, or '' if they hold none."""
    plans = [plan for folder in catalog.folders for plan in folder.plans()]
    people, files = participants(plans), any(plan.files for plan in plans)
    if people:
        return (
            f"This sweep's folder holds participants' data ({len(people):,} ids), and this page "
            "and its files may show their ids and results. Share them only as you would the data."
        )
    if files:
        return (
            "This sweep read files, and its folder may hold what was in them. If that is "
            "participants' data, share the folder only as you would the data."
        )
    return ""
