"""Predator and prey on a grid, after Mugan and MacIver (2020), Nature Communications 11, 3057.

These are the names for users' own animals. The questions about the map are in ``geometry``.
"""

from decisionsim.tasks.gridworld.agents import Direct, Habit, Hybrid, Optimal, Planner
from decisionsim.tasks.gridworld.params import Aquatic, Pursuit, Terrestrial
from decisionsim.tasks.gridworld.prey import UNSEEN, Learner, Prey, Setting, View

__all__ = [
    "UNSEEN",
    "Aquatic",
    "Direct",
    "Habit",
    "Hybrid",
    "Learner",
    "Optimal",
    "Planner",
    "Prey",
    "Pursuit",
    "Setting",
    "Terrestrial",
    "View",
]
