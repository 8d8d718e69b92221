"""Predator and prey on a grid, after Mugan and MacIver (2020), Nature Communications 11, 3057.

These are the names for users' own animals. The questions about the map are in ``geometry``.
"""

from decisionsim.tasks.gridworld.agents import Direct, Habit, Hybrid, Optimal, Planner, Pomcp
from decisionsim.tasks.gridworld.arrays import Map, generate_map
from decisionsim.tasks.gridworld.params import Aquatic, Pursuit, Terrestrial
from decisionsim.tasks.gridworld.prey import UNSEEN, Learner, Percept, Prey, Surroundings

__all__ = [
    "UNSEEN",
    "Aquatic",
    "Direct",
    "Habit",
    "Hybrid",
    "Learner",
    "Map",
    "Optimal",
    "Percept",
    "Planner",
    "Pomcp",
    "Prey",
    "Pursuit",
    "Surroundings",
    "Terrestrial",
    "generate_map",
]
