"""A plan's copy of a user's code, brought up to date from the user's own files."""

import sys
import tokenize
from pathlib import Path

from decisionsim.store.plan import Code, Plan


def as_it_is_now(code: Code, plan: Plan) -> Code:
    """Files are looked for where planning looks. One that is not found keeps its stored text."""
    given = [word.partition("=") for word in plan.command]
    configs = [Path(place) for option, _, place in given if option == "--config-dir"]
    places = [*configs, *(each.parent for each in configs), Path(), *map(Path, sys.path)]
    sources = dict(code.sources)
    for name in sources:
        if path := next((each / name for each in places if (each / name).is_file()), None):
            with tokenize.open(path) as file:
                sources[name] = file.read()
    return code._replace(sources=sources)
