"""The tiger problem (Kaelbling, Littman and Cassandra 1998)."""

from collections.abc import Iterator

from decisionsim.contract.params import param
from decisionsim.kernels import random
from decisionsim.kernels.jit import select
from decisionsim.solvers.model import Theta
from decisionsim.tasks.pomdp.model import MAX_STEPS, Pomdp

LISTEN = 2


class Tiger(Pomdp):
    """A tiger waits behind door 0 or 1. Open either, which hides it anew, or listen (action 2)."""

    accuracy: float = param("chance that listening names the tiger's door", min=0, max=1)
    listen: float = param("reward for listening", min=-1e9, max=1e9)
    treasure: float = param("reward for opening the safe door", min=-1e9, max=1e9)
    mauled: float = param("reward for opening the tiger's door", min=-1e9, max=1e9)
    max_steps: int = param("steps in an episode", min=1, max=MAX_STEPS)
    actions, observations = 3, 2

    @staticmethod
    def initial(theta: Theta, rng: random.Rng) -> int:
        return int(random.below(rng, 2))

    @staticmethod
    def step(
        theta: Theta, state: int, action: int, rng: random.Rng
    ) -> tuple[int, int, float, bool]:
        chance, listens = random.uniform(rng), action == LISTEN
        heard = select(chance < theta.accuracy, state, 1 - state)
        opened = select(action == state, theta.mauled, theta.treasure)
        hidden = int(chance < 0.5)  # after an opening nothing is heard, so the draw is free
        return (
            select(listens, state, hidden),
            select(listens, heard, 0),
            select(listens, theta.listen, opened),
            False,
        )

    @staticmethod
    def first_states(theta: Theta) -> Iterator[tuple[float, int]]:
        for door in range(2):
            yield 0.5, door

    @staticmethod
    def transitions(
        theta: Theta, state: int, action: int
    ) -> Iterator[tuple[float, int, int, float, bool]]:
        for door in range(2):
            if action == LISTEN:
                chance = theta.accuracy if door == state else 1 - theta.accuracy
                yield chance, state, door, theta.listen, False
            else:
                yield 0.5, door, 0, theta.mauled if action == state else theta.treasure, False

    @staticmethod
    def rollout(theta: Theta, state: int, rng: random.Rng) -> int:
        """Doors opened at random would drown the values in noise."""
        return LISTEN
