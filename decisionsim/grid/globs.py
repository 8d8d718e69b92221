"""Narrowing a glob over agents or environments to those that work with the task."""

from decisionsim.grid.composer import Composer
from decisionsim.grid.grids import Grid, Request
from decisionsim.grid.models import Models
from decisionsim.grid.syntax import GlobMatch


def suited_grids(request: Request, models: Models) -> list[Grid]:
    """The request's grids, without those in which a glob matched what the task cannot use.

    If that leaves none, all stay, and are later refused with the cause.
    """
    grids = list(request.grids())
    return [grid for grid in grids if _suits(grid, request.composer, models)] or grids


def _suits(grid: Grid, composer: Composer, models: Models) -> bool:
    for group in ("agent", "env"):
        if isinstance(option := grid.choices.get(group), GlobMatch):
            task = models.task(grid.choices)[0]
            names = [kind.name for kind in (task.agents if group == "agent" else task.envs)]
            if composer.is_users(group, option):
                continue
            if composer.compose({group: option}).values.get(f"{group}.name", option) not in names:
                return False
    return True
