"""Searches, designs and tables of cells for a Hydra app."""

import numpy as np
import optuna
import pytest
from support import cli, edit, rows, status, write

import decisionsim

pytestmark = pytest.mark.long

APP = """
import hydra

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    return (cfg.dose - 2) ** 2 + abs(cfg.days - 6) + cfg.twice + cfg.diet.cost + len(cfg.label)

if __name__ == "__main__":
    main()
"""
VALUES = "dose: 1\ndays: 1\nlabel: a\ntwice: ${diet.cost}\n"
PLAIN = f"defaults: [diet: lean, _self_]\n{VALUES}"
TUNED = f"""
defaults:
  - diet: lean
  - _self_
  - override hydra/sweeper: optuna
  - override hydra/sweeper/sampler: tpe
hydra:
  sweeper:
    sampler: {{seed: 7, n_startup_trials: 5}}
    direction: minimize
    n_trials: 16
    n_jobs: 1
    params:
      dose: interval(0, 5)
      days: range(2, 10, step=2)
      label: choice(abc, a)
{VALUES}"""
SWEEP = "sweep -m --app dose.py backend.workers=1 out=out"


def project(config):
    diets = {"conf/diet/lean.yaml": "cost: 0", "conf/diet/rich.yaml": "cost: 3"}
    write({"dose.py": APP, "conf/config.yaml": config, **diets})


def test_an_app_that_configures_the_optuna_sweeper_gets_optunas_trials():
    project(TUNED)
    cli(SWEEP)

    def objective(trial):
        dose, days = trial.suggest_float("dose", 0, 5), trial.suggest_int("days", 2, 10, step=2)
        return (dose - 2) ** 2 + abs(days - 6) + len(trial.suggest_categorical("l", ["abc", "a"]))

    sampler = optuna.samplers.TPESampler(seed=7, n_startup_trials=5)
    (study := optuna.create_study(sampler=sampler)).optimize(objective, 20)
    assert "computed 4 replicates" in cli(f"{SWEEP} hydra.sweeper.n_trials=20 search.confirm=0")
    ours = decisionsim.candidates("out").to_pandas()
    assert list(ours.days) == [trial.params["days"] for trial in study.trials]
    np.testing.assert_allclose(ours.objective, [x.value for x in study.trials], atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*left out")
def test_any_app_can_be_searched_with_its_config_groups():
    project(PLAIN)
    space = "dose=interval(0,5) days=int(interval(1,9)) diet=choice(rich,lean) label=a,bb"
    line = f"{SWEEP} {space} design=search minimise=value samples=12"
    assert "Best at label=bb: diet=lean" in cli(line)
    frame = rows("out")
    cost = 6 * (frame.diet == "rich") + frame.label.str.len()
    np.testing.assert_allclose(frame.value, (frame.dose - 2) ** 2 + abs(frame.days - 6) + cost)
    assert frame.days.dtype == int and set(frame.diet) == {"rich", "lean"}
    one = frame.iloc[-1]
    grid = f"{SWEEP} dose={one.dose} days={one.days} diet={one.diet} label={one.label}"
    assert "nothing was missing" in cli(grid)
    edit("conf/diet/lean.yaml", "0", "9")
    assert "Best at label=bb: diet=rich" in cli(line)
    frame = rows("out")
    assert status("out")["superseded"] and frame[frame.diet == "lean"].value.min() > 18


def test_a_design_and_a_table_of_cells():
    project(PLAIN)
    write({"cells.csv": "diet,label,notes\nrich,a b,first\nlean,,second\n"})
    cli(f"{SWEEP} cells=cells.csv dose=interval(1,3) days=int(interval(1,8)) design=lhs samples=8")
    frame = rows("out")
    assert len(frame) == 16 and set(frame.label[frame.diet == "rich"]) == {"a b"}
    lean = frame[frame.diet == "lean"]
    assert sorted(lean.days) == list(range(1, 9))
    assert sorted((lean.dose - 1) // 0.25) == list(range(8))
    np.testing.assert_allclose(lean.value, (lean.dose - 2) ** 2 + abs(lean.days - 6) + 1)
    assert "set both in" in cli(f"{SWEEP} cells=cells.csv label=c", 2)


def test_sobol_indices_of_an_app():
    project(PLAIN)
    cli(f"{SWEEP} dose=interval(1.9,2.1) days=interval(6,9) design=saltelli samples=16")
    found = decisionsim.sobol_indices("out", "value").to_pandas()
    assert found.groupby("parameter").size().index.tolist() == ["days", "dose"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("hydra.sweeper.direction=[minimize,minimize]", "a search has one objective"),
        ("hydra.sweeper.custom_search_space=dose.space", "custom_search_space cannot be used"),
        ("hydra.sweeper.n_jobs=-1", "use 1 or more"),
        ("dos=interval(0,1)", "dos"),
    ],
)
def test_what_cannot_be_searched_is_refused(words, message):
    project(TUNED)
    assert message in cli(f"{SWEEP} {words}", 2)
