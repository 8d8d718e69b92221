"""The figures and claims of Burk and Averbeck (2023)."""

from decisionsim.reporting import Findings, Sweep
from decisionsim.studies.impulsivity import (
    bandit,
    bandit_anova,
    bandit_claims,
    bandit_solvers,
    beads,
    beads_traces,
    discounting,
    power,
)
from decisionsim.studies.impulsivity.data import ImpulsivityData

TITLE = "Impulsivity (Burk and Averbeck 2023)"
CREDIT = (
    "Agents plan with one belief about the world, and act in a world that may differ. The paper "
    "finds that steep discounting earns more when the world is less certain than believed. "
    "After Diana C. Burk and Bruno B. Averbeck, PLOS Computational Biology 19 (1), e1010873. The "
    "models are reconstructed from the paper's text. I is the impulsive agent and NI the "
    "non-impulsive one, whose discount factor is 0.99. Every difference is I's value minus NI's."
)
LABELS = {
    "agent": "Agent",
    "agent.gamma": "Discount factor",
    "agent.delta": "Believed chance of lasting a step",
    "env.delta": "True chance of lasting a step",
    "agent.q": "Believed majority share",
    "env.q": "True majority share",
    "q_gap": "True minus believed share",
    "env.c_draw": "Cost of a draw",
    "env.r_error": "Reward for an error",
    "env.last_tie": "A tie at the last bead",
    "agent.last_draw_value": "Drawing at the last bead",
    "agent.p": "Believed replacement rate",
    "env.p": "True replacement rate",
    "agent.solver": "Solver",
    "agent.cap": "Cap on an arm's pulls",
    "env.n_trials": "Trials per replicate",
    "mean_reward": "Reward",
    "p_delayed": "Share of trials waited",
    "mean_draws": "Draws",
    "pct_max": "Reward against the best arm's",
    "p_novel": "Share of new arms tried",
}
SECTIONS = {
    "discounting": (
        discounting.conditions,
        discounting.maps,
        discounting.map_claims,
        power.in_discounting,
    ),
    "beads": (
        beads_traces.traces,
        beads.conditions,
        beads.last_bead,
        beads.maps,
        beads.map_claims,
        power.in_beads,
    ),
    "bandit": (
        bandit.conditions,
        bandit.rates,
        bandit.impulsivities,
        bandit.beliefs,
        bandit_solvers.caps,
        bandit_solvers.bases,
        bandit_claims.claims,
        bandit_anova.analyses,
        power.in_bandit,
    ),
}


def findings(sweep: Sweep) -> Findings:
    """The study's figures, tables and claims, in the report's order."""
    present = [ImpulsivityData(sweep, task) for task in SECTIONS if task in sweep.tasks]
    return [section(data) for data in present for section in SECTIONS[data.task]]
