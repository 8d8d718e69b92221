"""The gridworld's rules, written plainly on (x, y) pairs and sharing no code with the product."""

import math
from collections import Counter, defaultdict
from functools import cache

STEPS = {"N": (0, 1), "E": (1, 0), "S": (0, -1), "W": (-1, 0)}
REVERSE = dict(zip("NESW", "SWNE", strict=True))


class World:
    def __init__(
        self,
        rows,
        chase=0.75,
        sprint=0.5,
        omniscient=False,
        pounce=False,
        ties="random",
        reach=None,
        second_step="same",
        no_return="none",
        lingers=False,
        sprints_when_lost=True,
        safe_goal=True,
    ):
        marks = {(x, y): mark for y, row in enumerate(reversed(rows)) for x, mark in enumerate(row)}
        self.free = {cell for cell, mark in marks.items() if mark != "#"}
        self.start, self.goal = (next(c for c in marks if marks[c] == mark) for mark in "SG")
        self.chase, self.sprint, self.reach = chase, sprint, reach
        self.omniscient, self.pounce, self.ties = omniscient, pounce, ties
        self.second_chase = 1 if second_step == "chase" else chase
        self.no_return, self.lingers, self.safe_goal = no_return, lingers, safe_goal
        self.sprints_when_lost = sprints_when_lost
        self.clear, self.neighbours, self.step = map(
            cache, (self.clear, self.neighbours, self.step)
        )
        self.turn = cache(self.turn)

    def move(self, cell, action):
        target = (cell[0] + STEPS[action][0], cell[1] + STEPS[action][1])
        return target if target in self.free else cell

    def neighbours(self, cell):
        return [
            self.move(cell, action) for action in "WSEN" if self.move(cell, action) != cell
        ] or [cell]

    def clear(self, a, b):
        steep = abs(a[1] - b[1]) > abs(a[0] - b[0])
        (u0, v), (u1, v1) = sorted((p[::-1] if steep else p) for p in (a, b))
        rise, side, error = abs(v1 - v), 1 if v1 > v else -1, (u1 - u0) // 2
        for u in range(u0, u1 + 1):
            if ((v, u) if steep else (u, v)) not in self.free:
                return False
            error -= rise
            if error < 0:
                v, error = v + side, error + u1 - u0
        return True

    def prey_sees(self, prey, facing, predator):
        dx, dy = predator[0] - prey[0], predator[1] - prey[1]
        if self.reach is None or abs(dx) + abs(dy) <= 1:
            inside = True
        elif facing is None:
            inside = max(abs(dx), abs(dy)) <= self.reach
        else:
            fx, fy = STEPS[facing]
            inside = (
                1 <= dx * fx + dy * fy <= self.reach and abs(dx * fy - dy * fx) <= dx * fx + dy * fy
            )
        return inside and self.clear(prey, predator)

    def knows(self, prey, predator):
        return self.omniscient or self.clear(prey, predator)

    def first_guesses(self, prey, predator):
        return [self.sure(prey)] if self.knows(prey, predator) else sorted(self.free)

    def sure(self, cell):
        """A guess that came from a sighting, which only a lingering predator tells apart."""
        return (*cell, "seen") if self.lingers else cell

    def step(self, predator, guess, prey, origin=None):
        """``origin`` is where the turn began, for a second step."""
        options = self.neighbours(predator)
        onward = [cell for cell in options if cell != origin] or [predator]
        chasing = onward if self.no_return == "chase" else options
        least = min(math.dist(cell, guess) for cell in chasing)
        nearest = [cell for cell in chasing if math.dist(cell, guess) < least + 1e-9]
        nearest = nearest[:1] if self.ties == "fixed" else nearest
        wandering = onward if self.no_return == "random" else options
        wandering = [prey] if self.pounce and prey in options else wandering
        chances, chase = Counter(), self.second_chase if origin else self.chase
        for cells, share in ((nearest, chase), (wandering, 1 - chase)):
            for cell in cells:
                chances[cell] += share / len(cells)
        return chances

    def turn(self, prey, predator, guess):
        """After the prey has moved to ``prey``: the chance of each (predator, guess) or outcome."""
        if prey == predator or (prey == self.goal and self.safe_goal):
            return {"caught" if prey == predator else "survived": 1.0}
        sprint = self.sprint
        if self.knows(prey, predator):
            guesses = [self.sure(prey)]
        elif "seen" in guess and self.clear(guess[:2], predator):
            guesses = [guess]
        else:
            guesses, sprint = self.neighbours(guess[:2]), sprint * self.sprints_when_lost
        chances = Counter()
        for aim in guesses:
            for first, chance in self.step(predator, aim[:2], prey).items():
                ends = Counter({first: 1 if first == prey else 1 - sprint})
                if first != prey:
                    seconds = self.step(first, aim[:2], prey, predator)
                    ends.update({cell: sprint * p for cell, p in seconds.items()})
                for end, share in ends.items():
                    state = end, self.sure(prey) if self.knows(prey, end) else aim
                    if prey in (end, self.goal):
                        state = "caught" if end == prey else "survived"
                    chances[state] += chance * share / len(guesses)
        return chances

    def forward(self, prey, mass):
        after = Counter()
        for state, share in mass.items():
            if not isinstance(state, str):
                for result, chance in self.turn(prey, *state).items():
                    after[result] += share * chance
        return after

    def survival(self, path, predators):
        """Of a fixed path, by a forward pass; the predator starts uniformly on ``predators``."""
        prey, mass = self.start, Counter()
        for predator in predators:
            guesses = self.first_guesses(prey, predator)
            mass.update({(predator, guess): 1 / len(guesses) / len(predators) for guess in guesses})
        for action in path:
            prey = self.move(prey, action)
            mass = self.forward(prey, mass)
        return mass["survived"]

    def sample(self, chance, prey, predator, guess):
        results = self.turn(prey, predator, guess)
        return chance.choices(list(results), list(results.values()))[0]

    def safe(self, prey, predator):
        exits = [action for action in "NESW" if self.move(prey, action) != prey]
        return [action for action in exits if self.move(prey, action) != predator] or exits

    @cache  # noqa: B019
    def distances(self):
        found, queue = {self.goal: 0}, [self.goal]
        for cell in queue:
            for other in set(self.neighbours(cell)) - set(found):
                found[other] = found[cell] + 1
                queue.append(other)
        return found


def first_move(
    world, chance, predator, simulations, prior_visits=10, by_cell=False, goal=False, max_depth=100
):
    """Recursive POMCP from the start, with the predator in view. Returns the move and the turns."""
    tree, turns = {}, defaultdict(int)

    def expand(history, prey, facing, hunter):
        untried = REVERSE.get(facing)
        priors = {a: 0 if a == untried else prior_visits for a in world.safe(prey, hunter)}
        tree[history] = {
            "total": 0,
            "n": priors,
            "mean": {a: float(n > 0) for a, n in priors.items()},
        }

    def best(scores):
        return chance.choice([a for a, score in scores.items() if score == max(scores.values())])

    def play(prey, action, state, depth, onward):
        turns["all"] += 1
        prey = world.move(prey, action)
        result = world.sample(chance, prey, *state)
        if isinstance(result, str):
            return -1 + {"caught": -100, "survived": 1000}[result]
        return -1 + (0.95 * onward(prey, action, result, depth + 1) if depth + 1 < max_depth else 0)

    def rollout(prey, facing, state, depth):
        safe, far = world.safe(prey, state[0]), world.distances()
        homeward = [a for a in safe if far[world.move(prey, a)] < far[prey]]
        onward = [a for a in safe if a != REVERSE[facing]] or safe
        action = chance.choice(homeward if goal and homeward and chance.random() < 0.75 else onward)
        return play(prey, action, state, depth, rollout)

    def simulate(history, prey, state, depth):
        node = tree[history]
        weight = 100 * math.sqrt(math.log(node["total"] + 1))
        action = best(
            {
                a: node["mean"][a] + weight / math.sqrt(n) if n else math.inf
                for a, n in node["n"].items()
            }
        )

        def onward(prey, facing, state, depth):
            seen = world.prey_sees(prey, facing, state[0])
            child = (*history, (facing, seen and (state[0] if by_cell else True)))
            if child in tree:
                return simulate(child, prey, state, depth)
            expand(child, prey, facing, state[0])
            return rollout(prey, facing, state, depth)

        value = play(prey, action, state, depth, onward)
        node["total"] += 1
        node["n"][action] += 1
        node["mean"][action] += (value - node["mean"][action]) / node["n"][action]
        return value

    expand((), world.start, None, predator)
    for _ in range(simulations):
        simulate((), world.start, (predator, world.start), 0)
    return best({a: mean for a, mean in tree[()]["mean"].items() if tree[()]["n"][a]}), turns["all"]
