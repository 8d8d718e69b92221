"""How far the bandit's results depend on the solver's own settings."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Estimate, Figure, Finding, plots
from decisionsim.studies.impulsivity import figures
from decisionsim.studies.impulsivity.bandit import GAMMA, RATES, WORLDS, by_rate, design
from decisionsim.studies.impulsivity.bandit_claims import percent_change
from decisionsim.studies.impulsivity.data import AGENTS, PATIENT, ImpulsivityData, Setting

BASES = ["agent.spline.mean_bases", "agent.spline.count_bases"]
CHANGE = "Change in new arms tried,\nfrom rate 0.02 to 0.2 (%)"
PUBLISHED_CHANGE = -20
AGENT_OF = dict(zip((GAMMA, PATIENT), AGENTS, strict=True))


def _measures(data: ImpulsivityData, setting: Setting) -> Iterator[tuple[str, str, Estimate]]:
    """The measure, its series and its estimate."""

    def values(gamma: float, output: str) -> pd.DataFrame:
        return by_rate(data, setting, gamma, output).reindex(columns=RATES)

    gaps = values(GAMMA, "mean_reward") - values(PATIENT, "mean_reward")
    for world, rate in WORLDS.items():
        yield "gap", f"{world} world", Estimate.mean(gaps[rate])
    for gamma, agent in AGENT_OF.items():
        novel = values(gamma, "p_novel")
        yield "change", agent, percent_change(novel[RATES[0]], novel[RATES[-1]])
        yield "p_novel", agent, Estimate.mean(novel[RATES[-1]])
        start = by_rate(data, setting, gamma, "u0").mean().mean()
        yield "value", agent, Estimate.exact((1 - gamma) * start)


def _table(data: ImpulsivityData, solver: str, keys: list[str]) -> pd.DataFrame:
    free = {key: value for key, value in design(solver).items() if key not in keys}
    rows = [
        (*values, measure, series, *estimate)
        for values in data.cells(free).groupby(keys).size().reset_index()[keys].to_numpy().tolist()
        for measure, series, estimate in _measures(
            data, free | dict(zip(keys, values, strict=True))
        )
    ]
    table = pd.DataFrame(rows, columns=[*keys, "measure", "series", "mean", "low", "high"])
    return table.dropna(subset="mean")


def caps(data: ImpulsivityData) -> Iterator[Finding]:
    """The exact solver's results against its cap on an arm's pulls."""
    table = _table(data, "tabular", ["agent.cap"])
    if table["agent.cap"].nunique() < 3:
        return
    panels = {
        "value": "Planned reward per trial",
        "p_novel": "Share of new arms tried,\nin the uncertain world",
        "gap": figures.REWARD_GAP,
        "change": CHANGE,
    }
    figure, axes = plots.panels(len(panels), 2, size=(3.3, 2.4))
    for axis, (measure, label) in zip(axes, panels.items(), strict=True):
        quantity = "world" if measure == "gap" else "agent"
        part = table[table["measure"] == measure]
        plots.lines(axis, part, "agent.cap", "series", quantity=quantity)
        axis.set(ylabel=label)
    for axis in axes[2:]:
        axis.axhline(0, color="black", lw=0.6)
    axes[3].axhline(PUBLISHED_CHANGE, color="black", ls=":", label="published, for NI")
    plots.legend(figure)
    caption = (
        "The solver is exact for arms that stop learning at the cap, so it nears the true policy "
        "as the cap grows. The planned reward is the value of three new arms, times one minus the "
        "discount factor. The certain world replaces an arm on 4 % of trials, and the uncertain "
        f"one on 20 %. {figures.INTERVALS}"
    )
    yield Figure("bandit_caps", "Bandit: the exact solver as its cap grows", caption, figure, table)


def bases(data: ImpulsivityData) -> Iterator[Finding]:
    """The spline solver's results for each size of its basis."""
    table = _table(data, "bspline", BASES)
    table["basis"] = [f"{means} by {counts}" for means, counts in table[BASES].to_numpy()]
    if table["basis"].nunique() < 2:
        return
    figure, axes = plots.panels(2, size=(3.6, 2.6))
    panels = (("gap", "world", figures.REWARD_GAP), ("change", "agent", CHANGE))
    for axis, (measure, quantity, label) in zip(axes, panels, strict=True):
        plots.bars(axis, table[table["measure"] == measure], "basis", "series", quantity=quantity)
        axis.set(xlabel="Splines in an arm's mean, by splines in its count", ylabel=label)
    axes[1].axhline(PUBLISHED_CHANGE, color="black", ls=":", label="published, for NI")
    plots.legend(figure)
    caption = (
        "The paper does not give its basis, and the other figures use 6 by 3. The certain world "
        f"replaces an arm on 4 % of trials, and the uncertain one on 20 %. {figures.INTERVALS}"
    )
    yield Figure("bandit_bases", "Bandit: the spline solver's basis", caption, figure, table)
