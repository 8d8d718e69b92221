"""Write a folder with a working example to edit: a task, a model to fit, or a Pomdp."""

import importlib.util
import keyword
import re
import sys
from pathlib import Path

from decisionsim.common import cli
from decisionsim.common.errors import InputError

STARTER = Path(__file__).parent / "starter"
FIRST_SWEEP = {
    "task": "--config-dir conf task=NAME agent.alpha=0.05,0.2,0.5 agent.beta=2,10 replicates=200",
    "foraging": "--config-dir conf task=foraging_fit agent=NAME,adaptive env.data=example",
    "choices": "task=fit,fit_check,fit_recovery agent=NAME.Sticky,q_learning env.data=example",
    "pomdp": "--config-dir conf task=pomdp env=NAME agent.believes.wear=0,0.02,0.1 replicates=100",
}
KINDS = {
    "choices": "a model of choices",
    "foraging": "a foraging model",
    "pomdp": "a partially observed problem",
}


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("new", __doc__)
    parser.add_argument("name", help="of the folder, the module, and the task or model")
    kinds = parser.add_mutually_exclusive_group()
    for kind, what in KINDS.items():
        kinds.add_argument(f"--{kind}", dest="kind", action="store_const", const=kind, help=what)
    options = parser.parse_args(arguments)
    name, kind = options.name, options.kind or "task"
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or keyword.iskeyword(name):
        raise InputError(f"{name} is not allowed: use lower-case letters, digits and underscores")
    if Path(name).exists():
        raise InputError(f"{name} exists already: choose another name")

    from decisionsim.grid.composer import Composer

    composer = Composer()
    taken = {"conf", "np", *composer.options("task"), *composer.options("agent")}
    taken.update(composer.options("env") if kind == "pomdp" else ())
    if name in taken or importlib.util.find_spec(name):
        raise InputError(f"{name} names a module or a config already: choose another name")
    for source in sorted((STARTER / kind).rglob("*NAME.*")):
        if source.suffix in (".py", ".yaml"):
            target = Path(name, str(source.relative_to(STARTER / kind)).replace("NAME", name))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(source.read_text().replace("NAME", name))
            print(f"Wrote {target}")
    sweep = FIRST_SWEEP[kind].replace("NAME", name)
    print(f"Next:\n  cd {name}\n  decisionsim sweep -m {sweep} out=runs/first")
    print("  decisionsim report runs/first\n  pytest")
    return 0


if __name__ == "__main__":
    sys.exit(main())
