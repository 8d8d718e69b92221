"""What every figure of a report gets: its size, labels, letters, colours and scales."""

import re
from itertools import combinations
from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from made_up import make_up, own_noise
from PIL import Image
from support import cli

import decisionsim
from decisionsim.reporting import Figure, palette, plots, summary_figures
from decisionsim.reporting.finishing import finish
from decisionsim.reporting.glossary import Glossary
from decisionsim.reporting.look import Look
from decisionsim.reporting.scales import level_names, plain


@pytest.fixture(autouse=True)
def look():
    with (fresh := Look()).applied():
        yield fresh


def grid(**axes):
    frame = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    mean = np.arange(len(frame)) + 1.0
    return frame.assign(mean=mean, low=mean - 0.2, high=mean + 0.2)


def texts(path):
    return re.findall(r"<text[^>]*>([^<]*)</text>", Path(path).read_text())


@pytest.mark.long
def test_size_type_formats_and_labels_from_the_command():
    make_up("agent=a,b env.level=0,1 replicates=2", lambda x: x.assign(value=own_noise(x)))
    Path("mine.mplstyle").write_text("axes.prop_cycle: cycler(color=['123456', '654321'])")
    cli(
        "report out --width 3in --dpi 400 --font-size 7 --formats tiff,svg --style mine.mplstyle "
        "--label 'env.level=Cost in $ or $' --label a=First"
    )
    assert {path.suffix for path in Path("out/report").glob("lab_value.*")} == {
        *(".tiff", ".svg", ".csv")
    }
    assert Image.open("out/report/lab_value.tiff").width == 1200
    drawing = Path("out/report/lab_value.svg").read_text()
    assert 'width="216pt"' in drawing and " 7px" in drawing and "#654321" in drawing
    assert {"Cost in $ or $", "Value (points)", "First", "b"} < {*texts("out/report/lab_value.svg")}
    for option, said in {
        "--width 89": "with a unit",
        "--width 5mm": "50mm to 600mm",
        "--formats jpg": "use png, pdf",
        "--dpi 100000": "dpi 100000.0 is not allowed",
        "--font-size nan": "use 4 to 24",
        "--style ggplt": "did you mean ggplot",
        "--label env.levl=L": "did you mean env.level",
        "--label Level": "KEY=TEXT",
    }.items():
        assert said in cli(f"report out {option}", code=2)
    assert Path("out/report/lab_value.svg").exists()


@pytest.mark.long
def test_a_figure_drawn_without_our_tools_is_finished_too():
    def mine(sweep):
        figure = matplotlib.figure.Figure((14, 3))
        left, _, right = figure.subplots(1, 3)
        for name in ("one", "two"):
            left.plot([1, 2], [1, 1e6], label=name)
        left.set(yscale="log", xlabel="agent.alpha")
        right.bar(["x"], [1])
        right.twinx().plot([0], [1])
        yield Figure("mine", "Mine", "", figure)
        yield Figure("blank", "Blank", "", plots.panels(2)[0])

    make_up("replicates=2", lambda rows: rows.assign(value=1.0))
    page = decisionsim.report("out", study=mine, width="double", formats="svg")
    shown = set(texts("out/report/mine.svg"))
    assert {"a", "b", "one", "two", "α", "10⁶"} < shown and "c" not in shown
    assert not any("$" in text for text in shown)
    assert 'width="518.74' in Path("out/report/mine.svg").read_text()
    assert "Blank: this sweep has no data" in page.read_text()


def test_labels_made_from_keys():
    keys = ["agent.delta", "env.delta", "task.n_trials", "agent.learning_rate", "p_wait", "bic"]
    glossary = Glossary({"env.q": "Odds"}, [*keys, "env.q"])
    values = "null", "true", "[0.25,-1e-05]", "[a,b]"
    assert list(map(glossary.value, values)) == ["not set", "yes", "0.25, -1e-05", "[a,b]"]
    assert list(map(glossary.label, keys)) == [
        *("Agent's δ", "Environment's δ", "Number of trials", "Learning rate", "p wait", "BIC")
    ]
    assert glossary.readable("at env.q 2, env.other") == "at Odds 2, env.other"
    assert glossary.value("bic") == "bic"


def test_a_value_keeps_its_colour_and_nothing_else_gets_it(look):
    look.names = Glossary({"budget": "Simulations", "agent.simulations": "Simulations"})
    found = {"budget": plots.colours("budget", [1, 10, 100, 1000])}
    for quantity in range(12):
        found[quantity] = plots.colours(f"q{quantity}", ["low", "mid", "high"])
    assert plots.colour("agent.simulations", np.float64(100)) == found["budget"][100]
    assert plots.colours("q3", ["high", "low"])["low"] == found[3]["low"]
    assert len({colour for each in found.values() for colour in each.values()}) == 40
    for each in found.values():
        seen = palette._seen(list(each.values()))
        for first, second in combinations(range(len(each)), 2):
            assert np.linalg.norm(seen[:, first] - seen[:, second], axis=1).min() > 0.06


def test_intervals_stay_legible_and_in_range():
    figure, (two, many) = plots.panels(2)
    table = grid(agent=["a", "b", "c"], x=range(10)).assign(low=-50, high=150)
    plots.lines(two, table[:20], "x", "agent", within=(0, 100))
    plots.lines(many, table, "x", "agent")
    heights = np.concatenate([band.get_paths()[0].vertices[:, 1] for band in two.collections])
    assert (heights.min(), heights.max()) == (0, 100)
    assert [len(bars.get_segments()) for bars in many.collections] == [10] * 3
    finish(figure)
    assert [text.get_text() for text in figure.legends[0].texts] == ["a", "b", "c"]


def test_line_styles_are_in_the_legend_and_mean_one_thing():
    figure, (left, right) = plots.panels(2)
    table = grid(rate=[0.1, 0.2], noise=[1, 2], x=[0, 1])
    plots.lines(left, table, "x", "rate", dashes="noise")
    plots.lines(right, table[table["noise"] == 2], "x", "rate", dashes="noise")
    plots.legend(figure)
    names = [text.get_text() for text in figure.legends[0].texts]
    assert names == ["Rate = 0.1", "Rate = 0.2", "Noise = 1", "Noise = 2"]
    assert {line.get_linestyle() for line in right.lines} == {"--"}


@pytest.mark.parametrize(
    ("levels", "scale"),
    [([1, 10, 100], "log"), ([0, 1e-4, 0.01, 1], "symlog"), (range(100), "linear")],
)
def test_axes_over_decades(levels, scale):
    frame = grid(x=levels)
    frame = frame.assign(mean=frame["x"] ** 2 + 1e-8, low=np.nan, high=np.nan)
    (axis,) = summary_figures.grid_plot(frame, ["x"], "").axes
    assert (axis.get_xscale(), axis.get_yscale() == "log") == (scale, scale != "linear")
    assert (
        summary_figures.grid_plot(frame.assign(low=-1), ["x"], "").axes[0].get_yscale() == "linear"
    )


def test_an_infinite_level_is_shown():
    (axis,) = summary_figures.grid_plot(grid(x=[1, 10, np.inf]), ["x"], "").axes
    assert [label.get_text() for label in axis.get_xticklabels()] == ["1", "10", "inf"]


def test_numbers_on_ticks():
    numbers = (0, -0.5, 1000, 1e-5, -2.5e7, 1.1e-4)
    assert list(map(plain, numbers)) == ["0", "−0.5", "1000", "10⁻⁵", "−2.5×10⁷", "1.1×10⁻⁴"]
    assert level_names([1 / 3, 1000.1, 1000.2]) == ["0.33333", "1000.1", "1000.2"]


def test_crowded_ticks_of_a_logarithmic_axis_that_holds_one_power_of_ten():
    frame = grid(x=np.geomspace(1.27, 38.2, 12))
    (axis,) = summary_figures.grid_plot(frame, ["x"], "").axes
    assert axis.get_xscale() == "log" and list(axis.get_xticks()) == [3, 10, 30]


def test_groups_that_form_no_grid():
    frame = grid(agent=["a", "b"], x=[1, 2])
    frame["agent.box"] = frame["agent"].map({"a": "[0,1]", "b": "[0,9]"})
    assert summary_figures.needed_keys(frame, ["agent", "agent.box", "x"]) == ["agent", "x"]
    union = pd.concat([grid(x=range(9), y=[1], z=[1]), grid(x=[2], y=range(2, 9), z=[2, 3])])
    assert list(map(len, summary_figures.grids(union.reset_index(), ["x", "y", "z"]))) == [9, 14]
    scattered = grid(x=[1, 2, 3], y=[1, 2, 3], z=[1, 2]).iloc[[0, 3, 8, 11, 13]]
    (axis,) = summary_figures.grid_plot(scattered, ["x", "y", "z"], "").axes
    assert axis.get_yticklabels()[0].get_text() == "x = 1, y = 1, z = 1"


def test_a_value_that_is_not_set_is_drawn_beside_the_others():
    (axis,) = summary_figures.grid_plot(grid(sight=[1, 3, np.nan]), ["sight"], "").axes
    assert [tick.get_text() for tick in axis.get_xticklabels()][-1] == "not set"
    assert [bar.get_height() for bar in axis.patches] == [1, 2, 3]


def test_an_agent_keeps_its_colour_beside_anothers_variants():
    walker = plots.colour("agent", "walker")
    frame = pd.concat(
        [
            grid(agent=["planner"], **{"agent.depth": [1, 2]}, x=range(4)),
            grid(agent=["walker"], x=range(4)),
        ],
        ignore_index=True,
    )
    (axis,) = summary_figures.grid_plot(frame, ["agent", "agent.depth", "x"], "").axes
    assert {line.get_label(): line.get_color() for line in axis.lines}["walker"] == walker


def test_titles_of_many_settings_name_only_the_unusual_ones():
    keys = ["a", "b", "c", "d"]
    rules = pd.DataFrame(np.eye(4, dtype=int), columns=keys)
    frame = rules.merge(grid(x=range(5)), how="cross")
    figure = summary_figures.series_plot(frame, "x", summary_figures.Roles([], [], keys), "", "x")
    assert sorted(axis.get_title() for axis in figure.axes) == [f"{key} = 1" for key in keys]
