"""Figures and claims for the food-reward model."""

from decisionsim.reporting import Findings, Sweep
from decisionsim.studies.food import courses, learning, sweeps

TITLE = "Food-reward learning (Hammond et al. 2012)"
CREDIT = (
    "Agents learn what foods are worth by eating them. The source finds that early menus shape "
    "what they value and choose later. "
    "After the NetLogo Food Reward Learning model of Sedlak, Kasman and Wilensky (2023). Its page "
    "gives no numbers, so only directions are scored. The gap is the top half's final value of the "
    "best food minus the bottom half's."
)
_OF_A_HALF = {
    "v_high": "Final value of the best food",
    "v_low": "Final value of the worst food",
    "share_high": "Share of meals of the best food",
    "never_high": "Share that never ate the best food",
    "locked_in": "Share locked in",
    "share_learned": "Share that learned the best food",
    "time_to_learn": "Time to learn the best food",
    "share_learned_low": "Share that learned the worst food",
    "time_to_learn_low": "Time to learn the worst food",
}
LABELS = {
    "agent.alpha_1": "Learning rate α₁",
    "agent.alpha_2": "Learning rate α₂",
    "agent.heterogeneous_responsivity": "Mixed responsivity",
    "agent.p_switch": "Chance of switching",
    "agent.learn_fraction": "Share of a value that counts as learned",
    "env.grid_size": "Length of the world",
    "env.p_low": "Palatability of the worst food",
    "env.p_high": "Palatability of the best food",
    "env.palatability": "Palatabilities",
    "gap": "Gap between the halves",
    **{
        f"{half}_{name}": f"{label}, {half} half"
        for half in ("top", "bottom")
        for name, label in _OF_A_HALF.items()
    },
}


def findings(sweep: Sweep) -> Findings:
    """The study's figures, tables and claims, in the report's order."""
    sections = (
        *(sweeps.halves, courses.worlds, courses.over_time, courses.histograms),
        *(learning.by_group, learning.by_rate, sweeps.planes, sweeps.curves, sweeps.extensions),
    )
    cells = sweep.means("food").dropna(subset="gap")
    return [section(sweep, cells) for section in sections]
