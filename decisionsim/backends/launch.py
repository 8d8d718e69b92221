"""Handing a plan to the chosen back end."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from decisionsim.backends import last_used
from decisionsim.backends.local import local_pool
from decisionsim.backends.settings import Backend, Local, Ray, Slurm
from decisionsim.common.errors import RunError
from decisionsim.engine import gpus
from decisionsim.engine.check_sample import Sample, draw
from decisionsim.engine.checker import Checker
from decisionsim.engine.driver import Driver
from decisionsim.engine.input_ledger import Ledger
from decisionsim.engine.messages import Pool
from decisionsim.engine.signals import Stop
from decisionsim.grid.search import Hopeless
from decisionsim.store.activity import drivers
from decisionsim.store.failures import Failed
from decisionsim.store.folder import Folder
from decisionsim.store.plan import Plan


class Launched(NamedTuple):
    """What a command has computed or submitted."""

    computed: int = 0  # replicates
    submitted: str = ""  # what was queued, in words
    failed: Sequence[Failed] = ()
    has_printed: bool = False
    notes: Sequence[str] = ()  # what the checks found
    grown: Plan | None = None  # the plan that was run last, which for a search has more cells


@contextmanager
def writing_to(folder: Folder) -> Iterator[None]:
    """Turn a failure to write to ``folder`` into an error that names its remedy."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write to {_place(error, folder)}: {error.strerror or error}. "
            "What is stored is safe: free some space or mend the permissions, then repeat the "
            "command"
        ) from error


def _place(error: OSError, folder: Folder) -> Path:
    """The file at fault or, for a draft with a random name, its folder."""
    path = Path(error.filename) if isinstance(error.filename, str | Path) else folder.path
    return path.parent if path.suffix == ".tmp" else path


def check_devices(plan: Plan, backend: Backend) -> None:
    """Refuse, before anything is stored, a plan that this machine is to run but cannot."""
    if isinstance(backend, Ray):
        from decisionsim.backends.ray.adapter import require_ray

        require_ray()
    if (
        gpus.wanted_by(plan)
        and not isinstance(backend, Slurm)
        and not getattr(backend, "address", None)
    ):
        gpus.visible()


def _open_pool(plan: Plan, backend: Backend) -> Pool:
    if isinstance(backend, Ray):
        from decisionsim.backends.ray.pool import RayPool

        return RayPool(backend, on_gpu=gpus.wanted_by(plan))
    return local_pool(plan, backend.workers)


def launch(folder: Folder, plan: Plan, backend: Backend, rerun: list[str]) -> Launched:
    """Run or submit what is missing. ``rerun`` holds the arguments that chose the back end."""
    with writing_to(folder):
        drivers(folder, tidy=True)
        sample = draw(folder, plan)
        if isinstance(backend, Slurm):
            return _submitted(folder, plan, backend, rerun, sample)
        if sample and sample.is_complete and not getattr(backend, "address", None):
            backend = Local(workers=backend.workers)  # a private Ray would take seconds to start
        with Stop() as stop:
            driver = Driver(folder, plan, partial(_open_pool, plan, backend), stop, sample=sample)
            if plan.search:
                plan = _search(folder, plan, driver)
            else:
                driver.run()
        if driver.computed:
            last_used.note(folder, backend, rerun)
    if stop.signal:
        raise KeyboardInterrupt(signal.strsignal(stop.signal))
    return Launched(driver.computed, "", driver.failed, driver.has_printed, driver.notes, plan)


def _search(folder: Folder, plan: Plan, driver: Driver) -> Plan:
    """Run a search, and return the plan that it has grown to."""
    from decisionsim.backends.searching import Searcher

    with closing(searcher := Searcher(folder, plan)):
        try:
            driver.run(searcher.next_plan)
        except Hopeless as error:
            cause = f" ({driver.failed[0].failure.message})" if driver.failed else ""
            raise RunError(f"{error}{cause}") from None
    if driver.computed:
        searcher.tidy()
    return searcher.plan


def _submitted(
    folder: Folder, plan: Plan, backend: Slurm, rerun: list[str], sample: Sample | None
) -> Launched:
    from decisionsim.backends.slurm.submit import submit

    notes = []
    if sample and sample.is_empty:  # no job can add to what is known of the stored rows
        checker = Checker(plan, Ledger(folder, plan), lambda _: [])
        checker.check_stored(sample)
        sample, notes = None, checker.notes
    if queued := submit(folder, plan, backend, rerun, sample):
        last_used.note(folder, backend, rerun)
    if queued and sample and sample.is_complete:
        return Launched(
            notes=[f"Submitted {queued} to check stored rows; status shows the outcome."]
        )
    return Launched(submitted=queued, notes=notes)
