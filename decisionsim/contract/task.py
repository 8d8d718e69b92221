"""What a task gives the runner, and what the runner gives it.

Planning calls ``prepare``, ``needs`` and ``deterministic``; workers call ``run``. A task never
sees Hydra, Ray, Slurm or the sweep folder.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, get_args

from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.efforts import Efforts
from decisionsim.contract.params import Params, param
from decisionsim.contract.views import Kind, kind_of

if TYPE_CHECKING:
    from decisionsim.inputs.people import Covariates

RESERVED = ("task", "agent", "env", "seed", "cell_id", "replicate")
"""Columns that every row has."""
BARE = "/"
"""Begins the key of an app's or a command's parameter, whose column has no ``task.`` before it."""
PEOPLE = "people."
"""Begins the name of a column of ``env.people``, in expressions and in results."""
APP_CONFIG = "config of the app"
APP_CALLBACKS = "config of the app's callbacks"
CONTENT = "content of "
"""Begins the name of the input that stands for what a ``Path`` parameter holds."""

_canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True, allow_nan=False).encode


def digest(value: Any) -> str:
    """Sixteen hex digits that identify JSON-like data on every platform and in every release."""
    return hashlib.blake2b(_canonical(value).encode(), digest_size=8).hexdigest()


OutputType = Literal["float", "proportion", "int", "bool", "str", "bytes"]


@dataclass(frozen=True)
class Output:
    """One column of results.

    A ``proportion`` is a float from 0 to 1. Only an ``optional`` output may be NaN, ``None`` or
    left out, and is then stored as null. ``summary=False`` keeps a number out of summaries.
    ``weight`` names the output that weights this one there, for a mean over a varying number.
    ``min`` and ``max`` bound its values and its intervals, as -1 and 1 do for a correlation.
    ``index=True`` marks a nested table's step, by which its other columns are then summarised.
    """

    type: OutputType
    doc: str = ""
    unit: str = ""
    optional: bool = False
    summary: bool = True
    weight: str = ""
    index: bool = False
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        if self.type not in get_args(OutputType):
            known = ", ".join(get_args(OutputType))
            raise InputError(
                f"Output({self.type!r}) names no type: choose, in quotes, from {known}"
            )
        if self.index and self.type != "int":
            raise InputError(f"an output with index=True must be an int, not a {self.type}")
        if not self.limits[0] <= self.limits[1]:
            raise InputError(f"an output cannot have min={self.min} and max={self.max}")

    @property
    def is_number(self) -> bool:
        """Whether it is numeric, which a bool is."""
        return self.type not in ("str", "bytes")

    @property
    def is_share(self) -> bool:
        """Whether its mean is a share, from 0 to 1."""
        return self.type in ("proportion", "bool")

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that it can take."""
        low, high = (0.0, 1.0) if self.is_share else (-math.inf, math.inf)
        return low if self.min is None else self.min, high if self.max is None else self.max


def check_outputs(outputs: Mapping[str, Output]) -> None:
    """Refuse outputs that do not fit together."""
    indices: dict[str, str] = {}
    for name, output in outputs.items():
        if not isinstance(output, Output):
            raise InputError(f'declare the output {name} as Output("float"), or another type')
    for name, output in outputs.items():
        table = name.rpartition(".")[0]
        beside = [k for k, v in outputs.items() if v.is_number and k.rpartition(".")[0] == table]
        if output.weight and output.weight not in beside:
            raise InputError(
                f"the output {name} has weight={output.weight}, which is no numeric output of "
                f"its table: {suggest(output.weight, beside)}"
            )
        if output.index and (not table or indices.setdefault(table, name) != name):
            raise InputError(f"the output {name} has index=True: only one per nested table may")


class Input:
    """Parsed input that a cell reads, such as a map or one participant's rows.

    ``value`` is JSON-like data. It is stored in the plan, and its digest is part of the cell's
    identity. Inputs with equal content are equal, so they can key a cache.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def digest(self) -> str:
        """Of its value."""
        return digest(self.value)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Input) and self.digest == other.digest


@dataclass(frozen=True, init=False)
class Cell:
    """One point of the grid. ``agent`` is ``None`` for a task without agents."""

    task: Any
    agent: Any
    env: Any
    seed: int
    inputs: Mapping[str, Input]

    def __init__(
        self, task: Any, agent: Any, env: Any, seed: int, inputs: Mapping[str, Input] | None = None
    ) -> None:
        # A frozen dataclass's own takes three times as long, and every cell is made twice.
        own = self.__dict__
        own["task"], own["agent"], own["env"], own["seed"] = task, agent, env, seed
        own["inputs"] = {} if inputs is None else inputs

    def reading(self, **inputs: Input) -> "Cell":
        """This cell with inputs attached."""
        return Cell(self.task, self.agent, self.env, self.seed, {**self.inputs, **inputs})

    def world_stream(self, *, without: Iterable[str] = ()) -> int:
        """A 63-bit key that leaves the agent out, so that agents meet the same trials."""
        if without or not self.env:
            return _key("world", self.seed, self.env and _model_values(self.env, without))
        return _key_of_json(f'["world",{self.seed},{_model_json(self.env)}]')

    def agent_stream(self) -> int:
        """A 63-bit key for the agent's own randomness."""
        parts = ",".join([_model_json(part) for part in (self.task, self.agent, self.env) if part])
        return _key_of_json(f'["agent",{self.seed},[{parts}]]')

    @cached_property
    def own_stream(self) -> int:
        """The key of randomness that no other cell shares: ``agent_stream()``, or an app's."""
        config = self.inputs.get(APP_CONFIG)
        return _key(self.seed, config.digest) if config else self.agent_stream()

    @cached_property
    def shared_stream(self) -> int:
        """``world_stream()``, computed once."""
        return self.world_stream() if self.env else _bare_world(self.seed)


@cache
def _bare_world(seed: int) -> int:
    return Cell(None, None, None, seed).world_stream()


def _model_values(part: Params, without: Iterable[str] = ()) -> list[Any]:
    values = part.flat
    unused, neutral = _beside_the_model(kind_of(part))
    if unused or neutral or without:
        values = {
            key: value
            for key, value in values.items()
            if not (key in unused or key in without) and neutral.get(key, MISSING) != value
        }
    return [part.name, values]


_recent_json: dict[int, tuple[Params, str]] = {}
"""By ``id``, since equal parts may differ as JSON: 1 and 1.0. Keeping a part keeps its id."""


def _model_json(part: Params) -> str:
    """Both streams of a cell need its environment's, and many cells share their other parts."""
    if (known := _recent_json.get(id(part))) is None:
        if len(_recent_json) >= 64:
            _recent_json.clear()
        known = _recent_json[id(part)] = part, _canonical(_model_values(part))
    return known[1]


@lru_cache(maxsize=1000)
def _beside_the_model(kind: Kind) -> tuple[set[str], dict[str, Any]]:
    """The keys that never enter a stream, and the values at which others do not."""
    fields = kind.fields().items()
    unused = {key for key, leaf in fields if leaf.output_switch or leaf.type is Path}
    return unused, {key: leaf.neutral for key, leaf in fields if leaf.neutral is not MISSING}


def _key(*parts: Any) -> int:
    return _key_of_json(_canonical(parts))


def _key_of_json(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


class Need(NamedTuple):
    """A request for ``columns`` of the first ``replicates`` replicates of another cell."""

    cell: Cell
    replicates: int
    columns: tuple[str, ...]


Rows = Mapping[str, Any]
"""Column name to one value per replicate. ``table.column`` holds a sequence per replicate."""


class Reader:
    """Parses each input once per plan, and remembers what each file held."""

    def __init__(self, chosen: Callable[[str], Sequence[Cell]] = lambda task: ()) -> None:
        self._results: dict[tuple[Any, ...], Any] = {}
        self.files: list[tuple[Path, tuple[Any, ...], Mapping[str, Input]]] = []
        self.chosen = cache(chosen)
        """Given a task's name, every cell that the command chose for it, not yet prepared.

        It may decide which cells there are. A cell must say in its parameters which one it uses.
        """
        self.keeps: Callable[[Cell], bool] = lambda cell: True
        """Whether ``where`` keeps a prepared cell, in the grid that is being planned."""
        self.parsed: set[Path] = set()
        self.people: dict[Path, Covariates] = {}
        """What ``env.people`` says of the participants in each ``env.data``."""
        self.notes: dict[str, list[str]] = {}
        """Lines to show the user and keep in the plan, by heading: who was excluded, say."""

    def agents(self, task: str) -> list[Any]:
        """The distinct agents of the ``chosen`` cells."""
        return list(dict.fromkeys(cell.agent for cell in self.chosen(task)))

    def note(self, heading: str, line: str) -> None:
        """Add a line to ``notes``, unless it is there."""
        if line not in self.notes.setdefault(heading, []):
            self.notes[heading].append(line)

    def once(self, function: Callable[..., Any], *args: Any) -> Any:
        """``function(*args)``, computed once per plan."""
        key = (function, *args)
        if key not in self._results:
            self._results[key] = function(*args)
        return self._results[key]

    def file(
        self, parse: Callable[..., Mapping[str, Input]], path: Path, *options: Any
    ) -> Mapping[str, Input]:
        """``parse(path, *options)``: a file's named parts, say one per participant.

        Stored cells that read a part which the file no longer holds count as superseded.
        """
        is_new = (parse, path, *options) not in self._results
        parts: Mapping[str, Input] = self.once(parse, path, *options)
        if is_new:
            self.parsed.add(path)
            self.files.append((path, options, parts))
        return parts


class Task(Params):
    """A simulated problem. Its own fields are the ``task.*`` parameters."""

    version: ClassVar[int] = 1
    """Raise it whenever a change alters any number. Older rows are then kept but not used."""

    agents: ClassVar[Sequence[type[Params]]] = ()
    """The agents that work here; the first is the default. May be empty."""

    envs: ClassVar[Sequence[type[Params]]] = ()
    """The environments that work here; the first is the default. May be empty."""

    agent_base: ClassVar[type[Params] | tuple[type[Params], ...] | None] = None
    """Any subclass of this works as an agent. Unless it is set, any subclass of ``agents`` does."""

    env_base: ClassVar[type[Params] | tuple[type[Params], ...] | None] = None
    """Likewise for environments."""

    outputs: ClassVar[Mapping[str, Output]] = {}
    """Columns with one value per replicate. ``table.column`` declares a nested table's column."""

    sampling_axes: ClassVar[Sequence[str]] = ()
    """Keys that sample a population, outermost first. Error bars are taken across them."""

    same_trials: ClassVar[bool] = False
    """Whether all agents meet the same trials in a replicate, so that tests can be paired."""

    one_replicate_per_call: ClassVar[bool] = False
    """Set it if ``run`` only loops over its replicates: what each prints then has its number."""

    takes_folder: ClassVar[bool] = False
    """For a function or a command: whether each replicate gets a folder that outlasts a kill."""

    learner: ClassVar[Any] = None
    """For a function that declares no outputs: what learns them from its results."""

    @classmethod
    def kinds(cls, agent: Any, env: Any) -> tuple[Kind | None, Kind | None]:
        """What makes the agent and the environment, given their classes: those, or views."""
        return agent, env

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        """Check ``cell`` and attach its inputs. It may become several, say one per participant.

        Raise ``InputError`` for a cell that cannot work. Files are read here and never in ``run``.
        """
        return (cell,)

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        """About how many cells ``prepare`` makes. With it, too large a sweep is refused at once."""
        return 1

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        """The cells whose results ``cell`` reads. They are prepared and run first."""
        return ()

    def deterministic(self, cell: Cell) -> bool:
        """Whether one replicate says everything, so that only one is run."""
        return False

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        """Compute ``replicates``. ``needed`` answers ``needs``, in order, as lists.

        Each replicate must depend on the cell and its own number alone, whatever range it is in.
        """
        raise TypeError(f"{type(self).__name__} defines no run method")

    def replay(
        self, cell: Cell, replicate: int, episode: int, needed: Sequence[Rows], stored: Rows
    ) -> bytes:
        """A GIF of a replicate's episode, for ``decisionsim replay``. ``stored`` is its row."""
        raise InputError(f"task={self.name} has no episodes to animate")

    def uses_gpu(self, cell: Cell) -> bool:
        """Whether ``cell`` runs on a GPU. Such a task is a ``GpuTask``."""
        return False

    def runs_together(self, cell: Cell) -> bool:
        """Whether ``cell`` goes to ``run_together``, beside the other such cells of a batch."""
        return self.uses_gpu(cell)

    def run_together(
        self, work: Sequence[tuple[Cell, range]], seconds: float, efforts: Sequence[Efforts]
    ) -> list[Rows]:
        """Compute many cells side by side, starting no replicate after about ``seconds``.

        Each answer holds the first replicates of its range: all of them, some, or none. What the
        task notes in ``efforts`` for the others comes back with them, to whichever worker.
        """
        return [self.run(cell, replicates, ()) for cell, replicates in work]


def offered(task: type[Task], group: str) -> list[Kind]:
    """The task's own agents or environments, each as it is beside the first of the other group."""
    agent, env = (kinds[0] if kinds else None for kinds in (task.agents, task.envs))
    if group == "agent":
        return [task.kinds(each, env)[0] or each for each in task.agents]
    return [task.kinds(agent, each)[1] or each for each in task.envs]


def bases(task: type[Task], group: str) -> tuple[type[Params], ...]:
    """The classes from which a user's own agent or environment may derive."""
    base, own = (task.agent_base, task.agents) if group == "agent" else (task.env_base, task.envs)
    return (base,) if isinstance(base, type) else tuple(base or own)


class GpuTask(Task):
    """A task whose ``run_together`` can use a GPU."""

    # A GPU rounds differently, which can turn a close choice, so its cells are other cells.
    device: Literal["cpu", "cuda"] = param(
        "set by the top-level key device", default="cpu", neutral="cpu", output_switch=True
    )

    def uses_gpu(self, cell: Cell) -> bool:
        return self.device == "cuda"

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        """Work that failed on a GPU is tried again here, and must not get a CPU's rows."""
        if self.uses_gpu(cell):
            return self.run_together([(cell, replicates)], math.inf, [{}])[0]
        return self.run_on_cpu(cell, replicates, needed)

    def run_on_cpu(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        """What ``run`` does for a cell that uses no GPU."""
        return super().run(cell, replicates, needed)


class ExactTask(Task):
    """A task that can also give expected values, with no sampling."""

    exact: bool = param("give expected values in place of samples", default=False)

    def deterministic(self, cell: Cell) -> bool:
        return self.exact
