"""``decisionsim VERB`` is ``python -m decisionsim.VERB``."""

import importlib
import sys

from decisionsim.common.errors import suggest
from decisionsim.common.release import __version__

VERBS = {
    "sweep": "plan a grid, and run or submit what is missing",
    "resume": "finish a folder's latest plan",
    "status": "show progress and failures",
    "debug": "run one replicate in this process",
    "logs": "show what replicates printed",
    "cancel": "cancel a folder's Slurm jobs",
    "doctor": "try a site with one tiny job",
    "aggregate": "write the replicate table and a summary",
    "report": "write an HTML page with figures",
    "replay": "animate one stored episode",
    "list": "show tasks, agents, environments, experiments and parameters",
    "new": "write an example task of your own",
    "files": "unpack what an app's replicates left in their output folders",
    "drop": "withdraw a plan, or bring it back",
    "pack": "join a folder's shards into a few files",
    "merge": "copy other folders' results into one",
    "publish": "make a copy without private details, and list its personal data",
}


def main() -> int:
    """Run the command, and return its exit code."""
    verb, *arguments = sys.argv[1:] or ["--help"]
    if verb in VERBS:
        return int(importlib.import_module(f"decisionsim.{verb}").main(arguments))
    if verb == "--version":
        print(__version__)
    elif verb in ("-h", "--help"):
        print("usage: decisionsim VERB [--help] ...\n")
        print("\n".join(f"  {name:<10} {text}" for name, text in VERBS.items()))
    else:
        print(f"error: {verb} is not a command: {suggest(verb, VERBS)}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
