"""A copy of a sweep folder without private details, and a list of the personal data left in it.

Only the current cells' plans, rows, records and stored frames are copied, each written anew.
"""

import ast
import getpass
import json
import os
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from decisionsim.common import privacy
from decisionsim.common.arrays import Ints
from decisionsim.common.atomic import publish, reading
from decisionsim.common.cli import counted
from decisionsim.common.contents import SWEEP_MARKER
from decisionsim.contract.code.frozen import Code
from decisionsim.contract.secrets import UNMISTAKABLE
from decisionsim.contract.task import digest
from decisionsim.engine.row_comparison import differing, rows_of
from decisionsim.inputs import frames
from decisionsim.reporting.anonymiser import Anonymiser, is_pickled, secrets_in
from decisionsim.reporting.privacy import participants, public_command
from decisionsim.store import discovered, history, packing, shards, stored_frames
from decisionsim.store.current_plans import current_plans
from decisionsim.store.folder import Folder
from decisionsim.store.parts import Parts, column_name
from decisionsim.store.plan import Plan, cell_name
from decisionsim.store.search import Search

_PRIVATE = {"logs", "jobs", "running", "damaged", "dropped", "unfinished"}
_DERIVED = {"results", "report", "replays", "files"}
_RECORD = re.compile(r"\d{19}-[0-9a-f]{8}\.json")
_HOME = re.compile(r"/(?:home|Users)/([\w.-]+)")
_FILES = "files.name", "files.content"
"""The columns of what replicates left in their own folders."""
_NO_HOST = "an unnamed host"


class PublicCopy:
    """Write it with ``write``. Its lists then hold what the user has to know, in words."""

    def __init__(self, source: Folder) -> None:
        stored = source.plans()
        self._source, self._plans = source, current_plans(stored)
        self._ids = _cell_ids(self._plans)
        list(source.discovered_records())  # refuses a damaged one
        self._shards = source.shards(verify=True)
        self._clean = _anonymiser_for(source, stored)
        self._personal: dict[str, None] = {}
        self._changed_frames: set[str] = set()
        self._changed_outputs: dict[str, set[str]] = {}  # by task
        self.left_out: list[str] = []
        """Superseded cells, and files in the folder that are no part of the sweep."""
        if count := len(_cell_ids(stored)) - len(self._ids):
            self.left_out.append(f"{counted(count, 'superseded cell')}, with rows and inputs")
        self.unresumable: list[str] = []
        """The ids of plans whose parameters, inputs or code were changed."""

    @property
    def changed(self) -> list[str]:
        """The places from which a secret, a path or a name was removed."""
        return sorted(self._clean.changed)

    @property
    def personal(self) -> list[str]:
        """What is, or may be, personal data in the copy."""
        found = list(self._personal)
        found += [f"what looks like an e-mail address, in {x}" for x in sorted(self._clean.emails)]
        found += [f"a value named token or secret, in {x}" for x in sorted(self._clean.doubtful)]
        names = sorted(self._clean.names_left)
        return found + [f"a word that is also a user's or a host's name, in {x}" for x in names]

    def write(self, target: Folder) -> None:
        """Fill ``target``, which must be new."""
        target.create()
        if people := participants(self._plans):
            self._personal[f"the ids of {counted(len(people), 'participant')}"] = None
        for path in self._source.files(stored_frames.KIND, ".parquet"):
            if any(path.name in label for plan in self._plans for label in plan.files):
                self._write_frame(path, target.path / stored_frames.KIND / path.name)
        for plan in self._plans:
            history.write(target.path, self._public_plan(plan))
        self._write_shards(target)
        copied = {SWEEP_MARKER, "plans", "shards", stored_frames.KIND}
        for name in sorted(set(os.listdir(self._source.path)) - copied - _PRIVATE - _DERIVED):
            if name[0] != ".":
                self._write_records(name, target)

    def _write_records(self, kind: str, target: Folder) -> None:
        is_folder = (self._source.path / kind).is_dir()
        paths = self._source.files(kind, ".json") if is_folder else []
        paths = [path for path in paths if kind == discovered.KIND or _RECORD.fullmatch(path.name)]
        if not paths and kind not in ("failures", discovered.KIND):
            self.left_out.append(kind)
        codes = {code.key for plan in self._plans for code in plan.code.values()}
        for path in paths:
            for record in self._source.records_at([path]):
                if kind == "failures":
                    record = self._current_failures(record)
                elif kind == discovered.KIND:
                    record = [_without_values(each) for each in record if each["code"] in codes]
                if public := self._clean.value(record, f"the records in {kind}/"):
                    publish(target.path / kind / path.name, json.dumps(public).encode())

    @cached_property
    def _cell_names(self) -> set[str]:
        return set(map(cell_name, self._ids.tolist()))

    def _current_failures(self, record: list[dict[str, Any]]) -> list[dict[str, Any]]:
        kept = []
        for failure in record:
            cells = failure["cells"]  # in format 1, a list
            if names := [name for name in cells if name in self._cell_names]:
                own = names if isinstance(cells, list) else {name: cells[name] for name in names}
                kept.append(failure | _without_paths(failure) | {"cells": own})
        return kept

    def _write_frame(self, path: Path, copy: Path) -> None:
        with reading(path):
            data = path.read_bytes()
        table = parquet.ParquetFile(pa.BufferReader(data)).read()
        where = f"{stored_frames.KIND}/{path.name}"
        columns = [self._column(x.combine_chunks(), where) for x in table.columns]
        if where in self._clean.changed:
            self._changed_frames.add(path.name)
            parquet.write_table(
                pa.table(columns, table.column_names), sink := pa.BufferOutputStream()
            )
            data = sink.getvalue().to_pybytes()
        publish(copy, data)
        size, names = counted(len(table), "row"), ", ".join(table.column_names)
        self._personal[f"the data frame {where}: {size} of {names}"] = None

    def _public_plan(self, plan: Plan) -> Plan:
        clean, about = self._clean, "the plans' commands and notes"
        blocks = [
            block._replace(columns={k: self._values(x, k) for k, x in block.columns.items()})
            for block in plan.parts.blocks
        ]
        public = replace(
            plan,
            parts=Parts.of_blocks(blocks, plan.parts.order),
            code={key: self._public_code(code) for key, code in plan.code.items()},
            inputs={key: self._input(value) for key, value in plan.inputs.items()},
            command=clean.value(public_command(plan.command), about),
            search=plan.search and Search.from_json(clean.value(plan.search, "a search")),
            tasks={
                k: x | {"doc": clean.text(x.get("doc", ""), about)} for k, x in plan.tasks.items()
            },
            **{
                name: clean.value(getattr(plan, name), about)
                for name in ("notes", "files", "homes", "neutral", "design", "provenance", "people")
            },
        )
        has_changed_frame = any(name in x for x in plan.files for name in self._changed_frames)
        if has_changed_frame or _what_runs(public) != _what_runs(plan):
            public.provenance = public.provenance | {"redacted": True}
            self.unresumable.append(plan.id)
        for name in (name for table in plan.people.values() for name in table):
            self._personal[f"each participant's {clean.text(name, about)}, in plans/"] = None
        unparsed = stored_frames.unparsed_files(plan)
        scripts = {name for code in plan.code.values() if code.is_app for name in code.sources}
        for label in dict.fromkeys(map(plan.file_label, plan.files)):
            name = clean.text(re.sub(r"@[0-9a-f]{6}$", "", Path(label).name), about)
            if label not in unparsed and name not in scripts:
                name = "a data frame" if frames.NAME.fullmatch(name) else name
                self._personal[f"what was read from {name}, in plans/"] = None
        return public

    def _values(self, values: list[Any], key: str) -> list[Any]:
        """Of one parameter. Those that differed still do, by a digest of what was removed."""
        where = f"the parameter {column_name('', key).lstrip('.')}"

        def public(value: Any) -> Any:
            if not isinstance(value, str):
                return self._clean.value(value, where)
            short = self._clean.text(value, where)
            return value if short == value else f"{short}@{digest(value)[:6]}"

        return list(map(public, values))

    def _input(self, value: Any) -> Any:
        if is_pickled(value):
            return self._clean.pickled(value, "an app's stored config")
        return self._clean.value(value, "the plans' inputs")

    def _public_code(self, code: Code) -> Code:
        sources = {k: self._clean.source(x, f"the source of {k}") for k, x in code.sources.items()}
        where = f"the pickle of {code.target.removeprefix('__main__.')}"
        pickled = code.pickled and self._clean.pickled(code.pickled, where)
        if pickled:
            size = f"{len(pickled) * 3 / 4000:,.0f} kB"
            self._personal[f"the global values that its script gave it, in {where} ({size})"] = None
        reads = self._clean.value(dict(code.reads), "the names of input files")
        return code._replace(sources=sources, pickled=pickled, reads=reads)

    def _write_shards(self, target: Folder) -> None:
        """The rows that any plan asks for, joined into a few files."""
        users = {k for plan in self._plans for k, code in plan.code.items() if code.is_users}
        for shard in self._shards:
            rows = shards.read(shard.path)
            rows = rows.filter(np.isin(shards.integers(rows["cell_id"]), self._ids))
            if len(rows):
                rows = self._public_rows(rows, shard.task, is_users=shard.task in users)
                origins = [each | {"host": _NO_HOST} for each in shard.origins]
                target.add_shard(shard.task, rows, origins, shards.usage_of([shard]))
        packing.pack(target)
        uncheckable = [  # or a check of the copy's rows would find that they differ
            {"code": plan.code[task].key, "unrepeatable": sorted(names)}
            for plan in self._plans
            for task, names in self._changed_outputs.items()
            if names and task in plan.code
        ]
        if uncheckable:
            target.add_record(discovered.KIND, uncheckable)

    def _public_rows(self, rows: pa.Table, task: str, *, is_users: bool) -> pa.Table:
        texts = {
            field.name: rows[field.name].combine_chunks()
            for field in rows.schema
            if re.search("string|binary", str(field.type))
        }
        public = {}
        if all(name in texts for name in _FILES):
            public = self._public_files(texts[_FILES[0]], texts[_FILES[1]], task)
        for name in [name for name in texts if name not in public]:
            public[name] = self._column(texts[name], where := f"the output {name} of {task}")
            if is_users:
                self._personal[f"any text in {where}"] = None
        copy = pa.table({name: public.get(name, rows[name]) for name in rows.column_names})
        if is_users and not all(values.equals(texts[name]) for name, values in public.items()):
            both = (rows_of(x.select(["cell_id", "replicate", *texts])) for x in (rows, copy))
            self._changed_outputs.setdefault(task, set()).update(*map(differing, *both))
        return copy

    def _column(self, values: pa.Array, where: str) -> pa.Array:
        """Each distinct text is cleaned once. Bytes that cannot be cleaned become empty."""
        flat = values.dictionary if pa.types.is_dictionary(values.type) else values
        is_list = pa.types.is_list(flat.type) or pa.types.is_large_list(flat.type)
        flat = flat.flatten() if is_list else flat
        if not re.search("string|binary", str(flat.type)):
            return values

        def public(value: Any) -> Any:
            if isinstance(value, bytes):
                return self._clean.file(value, where) or b""
            return self._clean.value(value, where)

        if pa.types.is_nested(flat.type) or pa.types.is_string_view(flat.type):
            return pa.array(list(map(public, values.to_pylist())), values.type)
        new = {old: x for old in pc.unique(flat).to_pylist() if (x := public(old)) != old}
        if not new:
            return values
        entries = [
            [new.get(x, x) for x in each] if isinstance(each, list) else new.get(each, each)
            for each in values.to_pylist()
        ]
        return pa.array(entries, values.type)

    def _public_files(self, names: pa.Array, contents: pa.Array, task: str) -> dict[str, pa.Array]:
        """Without Hydra's logs, and without files that hold a detail and cannot be cleaned."""
        where, kept = f"the files of {task}", list[dict[str, bytes]]()
        for own_names, own_contents in zip(names.to_pylist(), contents.to_pylist(), strict=True):
            kept.append({})
            for name, content in zip(own_names or (), own_contents or (), strict=True):
                if name.endswith(".log"):
                    self._clean.changed.add(where)
                elif (public := self._clean.file(content, where)) is not None:
                    kept[-1][self._clean.text(name, where)] = public
        if any(kept):
            self._personal[f"anything in {where}; compressed ones were not searched"] = None
        return {
            _FILES[0]: pa.array([list(each) for each in kept], names.type),
            _FILES[1]: pa.array([list(each.values()) for each in kept], contents.type),
        }


def _cell_ids(plans: list[Plan]) -> Ints:
    return np.unique(np.concatenate([plan.cells["id"] for plan in plans]))


def _without_values(record: dict[str, Any]) -> dict[str, Any]:
    """A verdict's message quotes outputs and parameters, perhaps of a cell that is left out."""
    if not record.get("verdict", {}).get("message"):
        return record
    message = f"Stored rows of {record['code'].rpartition(' ')[0]} do not come out again"
    return record | {"verdict": record["verdict"] | {"message": message}}


def _without_paths(failure: dict[str, Any]) -> dict[str, str]:
    """Format 1 stored messages as they came."""
    redact = privacy.Redactor()
    return {key: redact(failure[key]) for key in ("message", "traceback")}


def _what_runs(plan: Plan) -> str:
    """All that a worker is given of a plan, apart from comments and docstrings."""
    code = [(x.pickled, [*map(_statements, x.sources.values())]) for x in plan.code.values()]
    return json.dumps([plan.parts.blocks, plan.inputs, code, plan.search])


def _statements(source: str) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.dump(tree)


def _anonymiser_for(folder: Folder, plans: list[Plan]) -> Anonymiser:
    """With the details that this machine and the folder's private records give away."""
    said = list(_private_texts(folder, plans))
    secrets = list(privacy.secret_variables())
    secrets += [x for x in privacy.secret_texts() if len(x) >= UNMISTAKABLE]
    secrets += [value for text in said for value in secrets_in(text)]
    words = set()
    for plan in plans:
        for text in (text for code in plan.code.values() for text in code.sources.values()):
            secrets += secrets_in(text, is_code=True)
        words |= {name for task in plan.tasks.values() for name in task["outputs"]}
        for block in plan.parts.blocks:
            for key, values in block.columns.items():
                texts = {x for x in values if isinstance(x, str)}
                secrets += [x for text in texts for x in secrets_in(f"{key}='{text}'")]
                words |= {block.name, key, *texts}
    hosts = {origin["host"] for shard in folder.shards() for origin in shard.origins}
    hosts |= {socket.gethostname(), *(str(x["cluster"]) for x in folder.records("jobs"))}
    hosts |= {host.partition(".")[0] for host in hosts}
    places = [str(Path.home()), str(folder.path.absolute())]
    places += [place for plan in plans for place in plan.source_places().values()]
    users = {name for text in (*said, *places) for name in _HOME.findall(text)}
    for name_of in (getpass.getuser, folder.path.owner):
        with suppress(KeyError, OSError):  # a container's user may have no name
            users.add(name_of())
    roots = {place.split("/")[1] for place in places if place.startswith("/")} - {""}
    return Anonymiser(secrets, users, hosts - {_NO_HOST}, roots, words)


def _private_texts(folder: Folder, plans: list[Plan]) -> Iterator[str]:
    """Commands and the back ends' settings, whose secrets may have reached other places too."""
    yield from (word for plan in plans for word in plan.command)
    for pattern in ("jobs/*.json", "logs/*.json", "logs/*/rerun.json"):
        for record in folder.records_at(folder.path.glob(pattern)):
            yield json.dumps(record)
