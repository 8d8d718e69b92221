"""The beads task along given sequences (Fig. 3C)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from decisionsim.reporting import Claim, Figure, Finding, at_setting, plots
from decisionsim.studies.impulsivity.beads import COIN, FIG_4A, GAMMA, READINGS
from decisionsim.studies.impulsivity.data import AGENTS, PATIENT, ImpulsivityData
from decisionsim.studies.impulsivity.effects import exact_claim

GAME = ["task.sequence", "agent.q", "env.c_draw", "env.r_correct", "env.r_error", "env.max_draws"]
GUESSES = {"q_blue": ("guess blue", "--"), "q_other": ("guess the other colour", ":")}
NAMES = dict(zip((GAMMA, PATIENT), AGENTS, strict=True))
MOST_GAMES, MOST_AGENTS = 3, 4


def traces(data: ImpulsivityData) -> Iterator[Finding]:
    """The action values along each sequence, and the claim about the first bead."""
    cells = data.cells({}).dropna(subset="task.sequence")
    games = [
        game.drop_duplicates("agent.gamma").sort_values("agent.gamma")[:MOST_AGENTS]
        for _, game in cells.groupby([*GAME, "agent.last_draw_value"])
    ][:MOST_GAMES]
    yield _first_bead(data, cells)
    if not games:
        return
    tables = [_trace(data, game) for game in games]
    figure, axes = plots.panels(2 * len(games), len(games), size=(3.3, 2.3))
    for number, table in enumerate(tables):
        _draw(axes[number], axes[len(games) + number], table)
    stop = {"color": "black", "marker": "o", "mfc": "none", "ms": 8, "ls": "none"}
    plots.legend(figure, extra={"the agent guesses": stop})
    caption = (
        "Fig. 3C, along given sequences of blue (B) and other (O) beads. Above, the value of each "
        "action: an agent guesses once a guess is worth more than a draw. Below, the sequence's "
        "path through the states."
    )
    table = pd.concat(tables).drop(columns="cell")
    yield Figure("beads_traces", "Beads: action values", caption, figure, table)


def _trace(data: ImpulsivityData, cells: pd.DataFrame) -> pd.DataFrame:
    columns = ["agent.gamma", *GAME, "replicate", "draws", *GUESSES, "q_draw", "stops"]
    rows = data.sweep.frame(columns, "trace", cells.index.to_numpy())
    return rows.drop_duplicates(["cell", "draws"]).drop(columns="replicate")


def _draw(values: Axes, path: Axes, table: pd.DataFrame) -> None:
    sequence = table["task.sequence"].iloc[0].upper()
    lead = np.cumsum([0, *(1 if bead == "B" else -1 for bead in sequence)])
    shared = table.drop_duplicates("draws")
    for column, (label, dashes) in GUESSES.items():
        values.plot(shared["draws"], shared[column], color="0.35", ls=dashes, label=label)
    path.plot(lead, color="0.35", marker=".")
    for gamma in table["agent.gamma"].unique():
        trace = table[table["agent.gamma"] == gamma]
        name = NAMES.get(gamma, f"discount {gamma:g}")
        colour = plots.colour("agent", name)
        values.plot(trace["draws"], trace["q_draw"], color=colour, label=f"draw: {name}")
        stop = trace[trace["stops"]][:1]
        for axis, at in ((values, stop[list(GUESSES)].max(axis=1)), (path, lead[stop["draws"]])):
            axis.plot(stop["draws"], at, "o", color=colour, mfc="none", ms=8, mew=1.5)
    for counted in (values.xaxis, path.xaxis, path.yaxis):
        counted.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    values.set(title=f"Beads {sequence[:24]}", xlabel="Beads seen", ylabel="Action value")
    path.set(xlabel="Beads seen", ylabel="Blue minus other beads")


def _first_bead(data: ImpulsivityData, cells: pd.DataFrame) -> Claim:
    """By symmetry the values after one bead are the same in every sequence."""
    cells = at_setting(cells, {**FIG_4A, **READINGS[COIN], "agent.gamma": GAMMA})
    cells = cells[cells["task.sequence"] != ""][:1]
    lead = np.nan
    if len(cells):
        first = _trace(data, cells).set_index("draws").loc[1]
        lead = first[list(GUESSES)].max() - first["q_draw"]
    text = "Beads: I guesses after the first bead (value of guessing minus that of drawing)"
    return exact_claim(text, lead, (len(cells), 1), source="Fig. 3C's caption")
