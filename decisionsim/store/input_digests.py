"""The present state of what a user's code has read, which may be another sweep."""

import os
from functools import lru_cache

import numpy as np

from decisionsim.common.contents import SWEEP_MARKER, text_digest
from decisionsim.contract.code import input_watch
from decisionsim.store.coverage import Coverage, distinct
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.history import id_of


def present_digest(name: str) -> str:
    """Of any input that the watch names. A sweep's marker stands for the sweep."""
    if os.path.basename(name) != SWEEP_MARKER or not os.path.isfile(name):
        return input_watch.present_digest(name)
    folder = Folder(os.path.dirname(name))
    plans = tuple(map(id_of, folder.files("plans", ".zip")))
    shards = tuple(path.name for path in folder.files("shards", ".arrow"))
    return _sweep_digest(str(folder.path), plans, shards)


@lru_cache(maxsize=100)
def _sweep_digest(path: str, plans: tuple[str, ...], _shards: tuple[str, ...]) -> str:
    """Of its plans and of which replicates it has, however those are packed into files."""
    spans = all_spans(Folder(path).shards())
    ids = distinct(spans["cell"])
    holes = Coverage(ids, np.full(len(ids), spans["stop"].max(initial=0) + 1), spans)
    arrays = ids, holes.cell, holes.start, holes.stop
    return text_digest(repr([plans, [each.tobytes().hex() for each in arrays]]))
