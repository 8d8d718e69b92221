"""The peer case for pomdp-py's POMCP: the empty world's rules as a Python domain.

The domain is written for speed: states, actions and moves are all built once and looked up.
"""

import random

import pomdp_py

SIZE, START, GOAL, PREDATOR = 15, (7, 0), (7, 14), (2, 10)
OFFSETS = ((0, 1), (1, 0), (0, -1), (-1, 0))
CELLS = [(x, y) for x in range(SIZE) for y in range(SIZE)]


class Move(pomdp_py.Action):
    def __init__(self, number):
        self.number = number

    def __hash__(self):
        return self.number

    def __eq__(self, other):
        return self is other


class Sighting(pomdp_py.Observation):
    def __hash__(self):
        return 0

    def __eq__(self, other):
        return self is other


class State(pomdp_py.State):
    def __init__(self, prey, facing, predator, over=False):
        self.prey, self.facing, self.predator, self.over = prey, facing, predator, over

    def __hash__(self):
        return hash((self.prey, self.facing, self.predator))

    def __eq__(self, other):
        return vars(self) == vars(other)

    def __deepcopy__(self, memo):
        return self


MOVES, SEEN = [Move(number) for number in range(4)], Sighting()
EXITS = {
    (x, y): {
        move: (x + dx, y + dy)
        for move, (dx, dy) in zip(MOVES, OFFSETS, strict=True)
        if 0 <= x + dx < SIZE and 0 <= y + dy < SIZE
    }
    for x, y in CELLS
}
NEIGHBOURS = {cell: list(exits.values()) for cell, exits in EXITS.items()}


def _nearest(cell, prey):
    distance = {to: (to[0] - prey[0]) ** 2 + (to[1] - prey[1]) ** 2 for to in NEIGHBOURS[cell]}
    least = min(distance.values())
    return [to for to, far in distance.items() if far == least]


CHASE = {(cell, prey): _nearest(cell, prey) for cell in CELLS for prey in CELLS}


class Game(pomdp_py.BlackboxModel):
    """pomdp-py has no terminal states, so a finished game skips to the depth limit."""

    def sample(self, state, action):
        if state.over:
            return state, SEEN, 0.0, 1000
        prey, predator = EXITS[state.prey][action], state.predator
        if prey != predator:
            if prey == GOAL:
                return State(prey, action.number, predator, True), SEEN, 999.0, 1000
            for _ in range(2 if random.random() < 0.5 else 1):
                options = CHASE[predator, prey] if random.random() < 0.75 else NEIGHBOURS[predator]
                predator = random.choice(options)
                if predator == prey:
                    break
        if prey == predator:
            return State(prey, action.number, predator, True), SEEN, -101.0, 1000
        return State(prey, action.number, predator), SEEN, -1.0, 1


class Policy(pomdp_py.RolloutPolicy):
    def get_all_actions(self, state=None, history=None):
        return [move for move, to in EXITS[state.prey].items() if to != state.predator]

    def rollout(self, state, history=None):
        safe = self.get_all_actions(state)
        return random.choice([m for m in safe if m.number ^ 2 != state.facing] or safe)


def search(simulations):
    """One fresh search from the start."""
    policy = Policy()
    belief = pomdp_py.Particles([State(START, None, PREDATOR)])
    agent = pomdp_py.Agent(belief, policy, blackbox_model=Game())
    planner = pomdp_py.POMCP(
        max_depth=100,
        discount_factor=0.95,
        num_sims=simulations,
        planning_time=-1,
        exploration_const=100,
        num_visits_init=10,
        value_init=1,
        rollout_policy=policy,
    )
    return planner.plan(agent)
