"""What the study makes of a folder, and its maps and paths as arrays and tables."""

import numpy as np
import pytest
from naive_gridworld import World
from support import sweep

import decisionsim
from decisionsim.reporting import Estimate, Note, Sweep
from decisionsim.studies.gridworld import baselines, clutter, routes, variants
from decisionsim.studies.gridworld.data import GridworldData
from decisionsim.tasks.gridworld import generate_map


@pytest.mark.long
def test_priors_are_never_pooled_and_those_that_are_not_the_authors_are_named():
    def reported(priors):
        grid = "env.entropy=0.5 env.map=range(3) agent.simulations=30 replicates=200"
        rows, data = sweep(f"{grid} agent.prior_visits={priors}"), GridworldData(Sweep("out"))
        means = 100 * rows.groupby("agent.prior_visits")["survived"].mean()
        curves = next(clutter.survival(data)).data.set_index("measure")
        (shown,) = means.index[np.isclose(means, curves.loc["of_all", "mean"])]
        return shown, [table.data["agent.prior_visits"][0] for table in variants.priors(data)]

    assert reported("0,10") == (10, [10])
    assert reported("1") == (1, [])


def test_maps_and_paths_as_arrays_and_tables():
    rows = sweep(
        "agent=direct env.entropy=0,0.6 env.map=2 env.size=9 env.spawn=0,1 "
        "env.spawn_exclusion=2 env.max_steps=3,200 replicates=8"
    )
    maps = decisionsim.load_maps("out")
    paths = decisionsim.load_paths("out", columns=["outcome"]).to_pandas()
    assert set(rows["outcome"]) == {"survived", "caught", "timeout"}
    for _, row in rows.iterrows():
        blocked, start, goal = maps[row["cell_id"]]
        assert (blocked == generate_map(row["env.entropy"], 2, size=9).blocked).all()
        marks = np.where(blocked, "#", ".")
        marks[start[::-1]], marks[goal[::-1]] = "S", "G"
        world = World(["".join(line) for line in marks[::-1]])

        expected = [("prey", 0, *start)]
        for turn, move in enumerate(row["prey_path"], 1):
            expected.append(("prey", turn, *world.move(expected[-1][2:], move)))
        expected.append(("predator", 0, row["predator_x"], row["predator_y"]))
        for turn in range(len(row["prey_path"])):
            steps = row["predator_path"][2 * turn : 2 * turn + 2].replace(".", "")
            for time, move in zip((1, 0.5)[: len(steps)][::-1], steps, strict=True):
                expected.append(("predator", turn + time, *world.move(expected[-1][2:], move)))
            if not steps:
                expected.append(("predator", turn + 1, *expected[-1][2:]))
        own = paths[(paths["cell_id"] == row["cell_id"]) & (paths["replicate"] == row["replicate"])]
        assert list(own[["animal", "turn", "x", "y"]].itertuples(index=False)) == expected
        assert set(own["outcome"]) == {row["outcome"]}
    assert decisionsim.load_paths("out", filter={"env.spawn": 7}).num_rows == 0
    assert len(decisionsim.load_maps("out", filter={"env.spawn": 1})) == 4


def test_the_path_figure_of_an_agent_counts_one_setting():
    rows = sweep("agent=direct env.entropy=0 env.predator.chase=0.1,0.2 env.spawn=0,1 replicates=9")
    (figure,) = routes.by_agent(GridworldData(Sweep("out")))
    prey = figure.data[figure.data["animal"] == "prey"]
    assert set(prey.loc[prey["value"] == 100, "x"]) == {7} and prey["value"].sum() == 1500
    count = int(rows.loc[rows["env.predator.chase"] == 0.2, "survived"].sum())
    assert "chase = 0.2" in figure.caption
    assert figure.figure.axes[0].get_xlabel() == f"n = {count}"


@pytest.mark.parametrize(
    ("over_low", "over_high", "answer"),
    [
        ((5, 1, 9), (5, 1, 9), "Yes"),
        ((5, 1, 9), (-5, -9, -1), "No: pomcp gains more over direct at high"),
        ((5, 1, 9), (2, -1, 5), "gains at high clutter"),
        ((), (), "gains at low or high clutter"),
    ],
)
def test_the_answer_about_mid_clutter(over_low, over_high, answer):
    assert answer in baselines._answer({"low": Estimate(*over_low), "high": Estimate(*over_high)})


@pytest.mark.long
def test_the_papers_planner_is_set_against_the_blind_walk_on_the_same_spawns():
    grid = "env.size=15 env.entropy=0.2,0.5 env.map=0,1 replicates=4"
    sweep(f"{grid} agent=planner agent.simulations=10 env.spawn=0,1")
    rows = sweep(f"{grid} agent=direct env.spawn=0,1,2")
    means = 100 * rows[rows["env.spawn"] < 2].pivot_table("survived", "env.entropy", "agent")
    (table,) = baselines.against_blind_walk(GridworldData(Sweep("out")))
    assert list(table.data["clutter"]) == ["low", "mid"]
    np.testing.assert_allclose(table.data["lead"], means["planner"] - means["direct"], atol=1e-9)


@pytest.mark.full
def test_a_strong_planners_lead_is_taken_on_the_spawns_that_both_agents_met():
    grid = "env.size=15 env.entropy=0.2,0.5,0.8 env.map=0,1 replicates=4"
    sweep(f"{grid} agent=pomcp agent.simulations=10 env.spawn=0,1")
    rows = sweep(f"{grid} agent=direct env.spawn=0,1,2")
    means = rows[rows["env.spawn"] < 2].pivot_table("survived", "env.entropy", "agent")
    figure, table, note = baselines.strong_planner(GridworldData(Sweep("out")))
    lead = 100 * (means["pomcp"] - means["direct"]).to_numpy()
    np.testing.assert_allclose(figure.data["mean"], lead)
    gaps = table.data.set_index(["measure", "clutter"])["mean"]
    assert isinstance(note, Note)
    assert gaps["lead", "mid minus high"] == pytest.approx(lead[1] - lead[2])
