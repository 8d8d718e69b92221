"""Each paper's figures and claims, in a folder named as that of its models."""

import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType

from decisionsim.reporting import Sweep


def packaged(sweep: Sweep) -> Iterator[ModuleType]:
    """The studies whose tasks ran. No name from the folder is ever imported."""
    targets = [code.target for plan in sweep.catalog.plans for code in plan.code.values()]
    for study in pkgutil.iter_modules(__path__):
        if any(target.startswith(f"decisionsim.tasks.{study.name}.") for target in targets):
            yield importlib.import_module(f"{__name__}.{study.name}")
