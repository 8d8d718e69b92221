"""Finish a folder's latest plan, exactly as it was frozen. Failed cells are tried again.

decisionsim resume runs/paper
decisionsim resume runs/paper --all backend=slurm backend.partition=short
"""

import sys
from typing import Any

from decisionsim.backends.settings import BACKENDS, backend_from
from decisionsim.common import cli
from decisionsim.common.errors import InputError, RunError
from decisionsim.grid import axes
from decisionsim.grid.composer import Composer
from decisionsim.grid.grids import Request, is_backend, refuse_hydra_key
from decisionsim.store.folder import Folder
from decisionsim.store.superseding import superseded
from decisionsim.sweep import carry_out


def _backend_values(overrides: list[str], config_dirs: list[str]) -> dict[str, Any]:
    given = {each.key_or_group: each.value() for each in map(axes.parse, overrides)}
    for key in given:
        refuse_hydra_key(key)
        if not is_backend(key):
            raise InputError(f"resume takes only backend keys: to change {key}, run a new sweep")
    composer, name = Composer(config_dirs), str(given.pop("backend", "local"))
    if name in BACKENDS and not composer.is_users("backend", name):  # no config tree is needed
        return {"name": name} | {key.removeprefix("backend."): x for key, x in given.items()}
    return Request(overrides, composer).backend_values


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("resume", __doc__)
    parser.add_argument("folder")
    parser.add_argument("overrides", nargs="*", metavar="backend...=VALUE")
    parser.add_argument("--all", action="store_true", help="every plan, not only the latest")
    parser.add_config_dir()
    options = parser.parse_intermixed_args(arguments)
    backend = backend_from(_backend_values(options.overrides, options.config_dir))
    rerun = [*options.overrides, *(f"--config-dir={folder}" for folder in options.config_dir)]
    folder = Folder.open(options.folder)
    plans = folder.plans()
    if not plans:
        raise InputError(f"{folder.path} holds no plan: repeat the sweep's command")
    code = 0
    for plan in plans if options.all else plans[-1:]:
        try:
            carry_out(folder, plan.without(superseded(plan, plans)), backend, rerun)
        except RunError as error:  # one plan's trouble should not hold up the others
            print(f"error: {error}", file=sys.stderr)
            code = error.exit_code
    return code


if __name__ == "__main__":
    sys.exit(main())
