"""What a partially observed problem is: parameters, and a few functions that numba can compile."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from decisionsim.contract.compiled_model import CompiledModel
from decisionsim.contract.params import param

if TYPE_CHECKING:  # these import numba
    from decisionsim.kernels.random import Rng
    from decisionsim.kernels.states import State
    from decisionsim.solvers.model import Theta

MAX_STEPS = 100_000


class Pomdp(CompiledModel):
    """Write ``initial`` and ``step``, and set ``actions`` and ``observations``.

    A state is a number or a named tuple of numbers and small arrays. Actions and observations are
    numbered from 0. ``theta`` has the parameters and tables as attributes. Draw from ``rng`` with
    ``decisionsim.tasks.kernels.random``.
    """

    discount: float = param("factor on rewards for each step of delay", default=0.95, min=0, max=1)
    max_steps: int = param("steps after which an episode ends", default=100, min=1, max=MAX_STEPS)

    actions: ClassVar[Any] = None
    """How many there are. A property can make it depend on the parameters."""

    observations: ClassVar[Any] = None
    """Likewise. With ``likelihood`` it may stay unset, for any number or tuple of numbers."""

    backup: ClassVar[str | None] = None
    """The default of ``agent.backup``. It makes POMCP the default method."""

    _required = "initial", "step"
    _may_be_parameters = "actions", "observations", "backup"

    @classmethod
    def is_continuous(cls) -> bool:
        """Whether its observations are any numbers, and not counted."""
        is_uncounted = cls.observations is None and "observations" not in cls.fields()
        return is_uncounted and cls.defines("likelihood")

    def tables(self) -> Mapping[str, Any]:
        """Arrays or numbers to compute once, in Python, and read as ``theta.NAME``."""
        return {}

    @staticmethod
    def initial(theta: Theta, rng: Rng) -> State:
        """Draw a first state."""
        raise NotImplementedError

    @staticmethod
    def step(theta: Theta, state: State, action: int, rng: Rng) -> tuple[State, int, float, bool]:
        """Draw the next state, the observation, the reward, and whether the episode is done."""
        raise NotImplementedError

    @staticmethod
    def legal(theta: Theta, state: State, action: int) -> bool:
        """Whether ``action`` can be taken. The agent sees which actions can."""
        return True

    @staticmethod
    def likelihood(theta: Theta, state: State, action: int, observation: Any) -> float:
        """The chance or density of ``observation``, if ``action`` has just led to ``state``."""
        raise NotImplementedError

    @staticmethod
    def first_states(theta: Theta) -> Iterator[tuple[float, State]]:
        """Yield each first state after its chance. With ``transitions``, the tables are exact."""
        raise NotImplementedError

    @staticmethod
    def transitions(
        theta: Theta, state: State, action: int
    ) -> Iterator[tuple[float, State, int, float, bool]]:
        """Yield each thing that ``step`` may return, after its chance."""
        raise NotImplementedError

    @staticmethod
    def rollout(theta: Theta, state: State, rng: Rng) -> int:
        """The action to imagine below the search tree. By default any legal one."""
        raise NotImplementedError

    @staticmethod
    def leaf(theta: Theta, state: State, steps_left: int, rng: Rng) -> float:
        """The discounted return to expect from ``state``. It takes the place of rollouts."""
        raise NotImplementedError

    @staticmethod
    def prior(theta: Theta, state: State, action: int) -> tuple[float, float]:
        """The imagined visits with which an action enters the tree, and their mean return."""
        return 0.0, 0.0

    @staticmethod
    def refill(theta: Theta, state: State, action: int, observation: int, rng: Rng) -> State:
        """Draw a state that shows ``observation`` after ``action``, when no particle did.

        ``state`` is a particle from before the action. By default the planner draws first states
        anew and replays the episode.
        """
        raise NotImplementedError
