"""The novelty bandit's figures (Fig. 5). Results depend on the solver, so each names its own."""

from collections.abc import Iterator

import matplotlib.figure
import pandas as pd

from decisionsim.contract.params import show
from decisionsim.reporting import Estimate, Figure, Finding, Table, plots
from decisionsim.studies.impulsivity import figures
from decisionsim.studies.impulsivity.data import AGENTS, PATIENT, ImpulsivityData, Setting
from decisionsim.studies.impulsivity.effects import row_of
from decisionsim.tasks.impulsivity.params import DEFAULT_CAP, Spline

GAMMA, BELIEF = 0.65, 0.08
GAMMAS, BELIEFS = (0.65, 0.75, 0.85, 0.95), (0.04, 0.08, 0.16)
RATES = [step / 50 for step in range(1, 11)]
WORLDS = {"certain": 0.04, "uncertain": 0.2}
LONG, SHORT = 250_000, 5000
PUBLISHED_N = 50
REPLICATES = {LONG: 400, SHORT: 1000}
"""Behind the published effect sizes. Claims about all the rates have the paper's number."""
SOLVERS = {"tabular": "Exact solver", "bspline": "Spline solver"}
PAPER = {
    "env.arm_probs": "[0.8,0.5,0.3]",
    "agent.spline.mean_bases": Spline().mean_bases,
    "agent.spline.count_bases": Spline().count_bases,
    "agent.spline.grid_pulls": show(Spline().grid_pulls),
    "agent.spline.grid_shares": Spline().grid_shares,
}
PUBLISHED = [  # trials, true rate, output, statement, d
    (LONG, 0.04, "mean_reward", "NI earns more at rate 0.04", -1.94),
    (LONG, 0.2, "mean_reward", "I earns more at rate 0.2", 6.75),
    (LONG, 0.04, "p_novel", "I tries new arms less often at rate 0.04", -28.60),
    (LONG, 0.2, "p_novel", "I tries new arms less often at rate 0.2", -53.66),
    (SHORT, 0.04, "mean_reward", "in 5,000 trials, both earn the same at rate 0.04", -0.11),
    (SHORT, 0.2, "mean_reward", "in 5,000 trials, I earns more at rate 0.2", 0.93),
]
SOURCES = {LONG: "Results, on Fig. 5C", SHORT: "Results, on sessions of 5,000 trials"}
PANELS = {
    "pct_max": figures.OUTPUTS["pct_max"],
    "gap": figures.REWARD_GAP,
    "p_novel": figures.OUTPUTS["p_novel"],
}


def design(solver: str, trials: int = LONG, belief: float = BELIEF) -> dict[str, object]:
    """The paper's setting, but for the discount factor and the true replacement rate."""
    agent = {"agent.solver": solver, "agent.cap": DEFAULT_CAP[solver], "agent.p": belief}
    return {**PAPER, **agent, "env.n_trials": trials}


CONDITIONS = {
    name: {world: design(solver) | {"env.p": rate} for world, rate in WORLDS.items()}
    for solver, name in SOLVERS.items()
}


def by_rate(data: ImpulsivityData, setting: Setting, gamma: float, output: str) -> pd.DataFrame:
    """A row for each replicate, and a column for each true replacement rate."""
    return data.along({**setting, "agent.gamma": gamma}, "env.p", output)


def conditions(data: ImpulsivityData) -> Iterator[Finding]:
    """Both agents in the certain and the uncertain world (Fig. 5C)."""
    if bars := figures.condition_bars(data, GAMMA, CONDITIONS, ["mean_reward", "p_novel"]):
        caption = (
            "Fig. 5C. An arm is replaced on 4 % of trials in the certain world and on 20 % in the "
            "uncertain one, and the agents believe 8 %. The impulsive agent's discount factor is "
            f"{GAMMA}. {figures.INTERVALS}"
        )
        yield Figure("bandit_conditions", "Bandit: certain and uncertain worlds", caption, *bars)


def _curves(
    data: ImpulsivityData, trials: int, gammas: list[float], beliefs: list[float]
) -> pd.DataFrame:
    """Each panel's estimates, for each solver, agent and true rate."""
    rows = []
    for solver in SOLVERS:
        for belief in beliefs:
            setting = design(solver, trials, belief)
            patient = by_rate(data, setting, PATIENT, "mean_reward")
            for gamma in gammas:
                frames = {key: by_rate(data, setting, gamma, key) for key in ("pct_max", "p_novel")}
                if gamma != PATIENT:
                    frames["gap"] = by_rate(data, setting, gamma, "mean_reward") - patient
                rows += [
                    (solver, belief, gamma, output, rate, *Estimate.mean(values))
                    for output, frame in frames.items()
                    for rate, values in frame.items()
                    if values.count()
                ]
    columns = ["agent.solver", "agent.p", "agent.gamma", "output", "env.p", "mean", "low", "high"]
    table = pd.DataFrame(rows, columns=columns)
    return table.groupby("agent.solver").filter(lambda part: part["env.p"].nunique() > 1)


def _named(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(agent=[AGENTS[gamma == PATIENT] for gamma in table["agent.gamma"]])


def _plot(table: pd.DataFrame, series: str, dashes: str | None = None) -> matplotlib.figure.Figure:
    """A row of panels for each solver."""
    parts = table.groupby("agent.solver", sort=False)
    figure, axes = plots.panels(3 * len(parts), 3, size=(2.6, 2.4), sharey="col")
    for row, (solver, part) in enumerate(parts):
        for axis, (output, label) in zip(axes[3 * row :], PANELS.items(), strict=False):
            shown = part[part["output"] == output]
            within = (0, 1) if output == "p_novel" else None
            plots.lines(axis, shown, "env.p", series, dashes=dashes, within=within)
            axis.set(title=SOLVERS[str(solver)], ylabel=label)
            if output == "gap" and len(shown):
                axis.axhline(0, color="black", lw=0.6)
    plots.legend(figure)
    return figure


def rates(data: ImpulsivityData) -> Iterator[Finding]:
    """Both agents by the true replacement rate (Fig. 5D), with paired tests."""
    tests = []
    for trials in sorted(data.cells(PAPER)["env.n_trials"].unique(), reverse=True):
        if len(table := _curves(data, trials, [GAMMA, PATIENT], [BELIEF])):
            title = f"Bandit: the replacement rate, in sessions of {trials:,} trials"
            caption = (
                f"Fig. 5D. The agents believe in a rate of {BELIEF}. The middle panels show the "
                f"impulsive agent's lead on identical trials. {figures.INTERVALS}"
            )
            figure = _plot(_named(table), "agent")
            yield Figure(f"bandit_rates_{trials}", title, caption, figure, table)
        for solver in SOLVERS:
            setting = design(solver, trials)
            for rate in sorted(data.cells(setting)["env.p"].unique()):
                if test := data.compare(setting | {"env.p": rate}, GAMMA, "mean_reward"):
                    named = {"solver": solver, "trials": trials, "env.p": rate}
                    tests.append(named | row_of(test, PUBLISHED_N))
    if tests:
        caption = "Paired t-tests, since both agents meet the same trials."
        yield Table("bandit_tests", "Bandit: I against NI in reward", caption, pd.DataFrame(tests))


def impulsivities(data: ImpulsivityData) -> Iterator[Finding]:
    """Several discount factors by the true replacement rate (Fig. 5E)."""
    gammas = sorted(data.cells(PAPER)["agent.gamma"].unique())
    table = _curves(data, LONG, gammas, [BELIEF])
    if table["agent.gamma"].nunique() > 2:
        caption = (
            "Fig. 5E. The middle panels show each agent's lead over the non-impulsive one, whose "
            f"discount factor is {PATIENT}. {figures.INTERVALS}"
        )
        title = "Bandit: degrees of impulsivity"
        yield Figure("bandit_discounts", title, caption, _plot(table, "agent.gamma"), table)


def beliefs(data: ImpulsivityData) -> Iterator[Finding]:
    """Several believed replacement rates by the true one (Fig. 5F)."""
    table = _curves(data, LONG, [GAMMA, PATIENT], sorted(data.cells(PAPER)["agent.p"].unique()))
    if table["agent.p"].nunique() > 1:
        caption = (
            "Fig. 5F. The middle panels show the impulsive agent's lead over a non-impulsive one "
            f"with the same belief. {figures.INTERVALS}"
        )
        figure = _plot(_named(table), "agent", "agent.p")
        yield Figure("bandit_beliefs", "Bandit: believed replacement rates", caption, figure, table)
