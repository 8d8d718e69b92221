import re
from pathlib import Path

import pandas as pd
import pytest
from support import cli, compute, plan

from decisionsim import InputError
from decisionsim.tasks.foraging.participants import EXAMPLE

DIGS = pd.read_csv(EXAMPLE).query("sub_num in ('simulated_td_0', 'simulated_adaptive_1')")
DIGS = DIGS.assign(reward=DIGS["reward"] + 0.5).reset_index(drop=True)
CASES = Path(__file__).parent.parent / "inputs" / "cases"
SCORE = "task=foraging agent=mvt env=participants env.data="
FIT = "task=foraging_fit env.data="


def ids(overrides):
    return sorted(plan(overrides).cells["id"].tolist())


def saved(frame, name="digs.csv", **options):
    frame.to_csv(name, **{"index": False} | options)
    return name


def test_files_as_people_save_them_are_the_same_cells():
    expected = ids(FIT + saved(DIGS))
    DIGS.to_parquet("digs.parquet")
    messy = DIGS.rename(columns=lambda name: name.replace("_", " ").title()).sample(
        frac=1, random_state=0
    )
    text = messy.to_csv(index=False, sep=";", decimal=",").replace("\n", "\r\n;;;;;\r\n", 3)
    Path("excel.csv").write_text(f"\ufeffForaging, March;;;;;\r\n\r\n{text}\r\n", newline="")
    words = DIGS.assign(
        galaxy=DIGS["galaxy"].map({0: "Poor", 1: "neutral", 2: "RICH"}), block=DIGS["block"] * 1.0
    )
    files = [
        "digs.parquet",
        "excel.csv",
        saved(DIGS, "digs.tsv", sep="\t"),
        saved(words.assign(note="a, b"), "wide.csv", index=True),
    ]
    for name in files:
        assert ids(FIT + name) == expected, name


@pytest.mark.long
def test_other_column_names_give_the_same_fit():
    small = "task.candidates=20 task.simulations=2"
    theirs = saved(DIGS.rename(columns={"sub_num": "Subject", "reward": "Gems"}), "theirs.csv")
    mapped = compute(f"{FIT}{theirs} {small} env.columns.sub_num=subject env.columns.reward=gems")
    assert mapped["cv"] == compute(f"{FIT}{saved(DIGS)} {small}")["cv"]


def changed(row, column, value):
    frame = DIGS.astype(object)
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (DIGS.drop(index=0), r"row 2, column stay_num: dig 0 of participant .* is missing"),
        (pd.concat([DIGS[:2], DIGS[1:]]), r"row 4, column stay_num: this dig is in row 3 too"),
        (
            DIGS.query("true_planet != 3"),
            r"column true_planet: planet 3 of participant .* is missing",
        ),
        (changed(4, "reward", -1), r"row 6, column reward: -1 is negative"),
        (changed(4, "reward", ""), r"row 6, column reward: '' is not a number"),
        (changed(4, "reward", "1,234"), r"row 6, column reward: 1,234 could be a decimal"),
        (changed(0, "galaxy", 3), r"row 2, column galaxy: 3 is not a whole number from 0 to 2"),
        (changed(0, "sub_num", ""), r"row 2, column sub_num: the participant's id is missing"),
        (
            DIGS.rename(columns={"reward": "rewards"}),
            r"has no column reward .*did you mean rewards",
        ),
        (DIGS[:0], "has no rows"),
        (DIGS[:9], "env.folds=10 is not allowed"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(frame, message):
    with pytest.raises(InputError, match=message):
        plan(FIT + saved(frame))


def totals(overrides):
    made = plan(overrides)
    return {
        dict(made.values(at))["env.participant"]: sum(
            map(sum, made.inputs[made.input_sets[cell["inputs"]]["visits"]]["rewards"])
        )
        for at, cell in enumerate(made.cells)
    }


@pytest.mark.parametrize(
    "name",
    [
        "digs_from_column_c.csv",
        "digs_margin_note.csv",
        "digs.csv.gz",
        "digs_windows_1252.csv",
        "digs_r_write_table.tsv",
    ],
)
def test_every_row_of_an_untidy_file_counts(name):
    assert totals(f"{SCORE}{CASES / name}") == {"a": 300, "b": 240}


def test_folds_may_list_test_and_training_planets():
    made = plan(
        f"{FIT}{CASES / 'digs.csv.gz'} env.participant=a env.folds={CASES}/folds_test_train.csv"
    )
    assert made.inputs[made.input_sets[0]["folds"]] == [0, 1]


def test_a_column_that_the_user_names_must_be_there():
    assert ids(SCORE + saved(DIGS.drop(columns="rt_ms", errors="ignore")))
    with pytest.raises(InputError, match="has no column latency"):
        plan(f"{SCORE}digs.csv env.columns.rt_ms=latency")


@pytest.mark.parametrize("visits", ["participant", "clock"])
def test_planets_must_be_numbered_as_in_the_other_tables(visits):
    digs = pd.read_csv(CASES / "digs.csv.gz")
    Path("order.csv").write_text("true_planet,galaxy\n0,0\n1,1\n2,2\n")
    options = f" env.order=order.csv env.visits={visits}"
    assert totals(SCORE + saved(digs) + options) == {"a": 300, "b": 240}
    assert totals(SCORE + saved(digs.query("true_planet == 1")) + options) == {"a": 150, "b": 120}
    with pytest.raises(InputError, match=r"counts true_planet from 1, but order\.csv counts"):
        plan(SCORE + saved(digs.assign(true_planet=digs["true_planet"] + 1)) + options)
    with pytest.raises(InputError, match=r"planet 0 of participant a is rich .* but poor in"):
        plan(SCORE + saved(digs.assign(galaxy=2)) + options)


def write_log(name, prt=3, catches=2, quizzes=1, finished=True):
    def row(kind, rt="null", key="null", reward="", block=""):
        return f"{kind},1,{rt},{key},,{reward},{block},,,"

    lines = ["trial_type,time_elapsed,rt,key_press,responses,reward_received,block_num,,,"]
    lines += [row("land_prac"), row("harvest_prac", reward=999), *[row("quiz_prac")] * quizzes]
    for planet in range(12):
        lines.append(row("land"))
        for dig in range(prt):
            lines += [row("harvest", reward=100 >> dig), row("decision", block=1 + planet // 6)]
            lines.append(row("decision", 400 + dig, 65, block=1 + planet // 6))
    lines += [row("catch", 1, 90 if n < catches else 65) for n in range(2)]
    lines += [
        'demo,1,2,,{age:SECRET,"gender:SECRET,SECRET,SECRET',
        "quic_prior_12,1,SECRET,SECRET",
    ] * finished
    Path("logs").mkdir(exist_ok=True)
    Path("logs", f"{name}.csv").write_text("\r\n".join(lines), newline="")


def test_raw_logs_are_read_and_excluded_with_reasons_and_nothing_personal_is_kept():
    for number in range(6):
        write_log(f"good{number}")
    write_log("dreamer", catches=1, quizzes=3)
    write_log("hasty", prt=1)
    write_log("slow", prt=12)
    write_log("quitter", finished=False)
    with pytest.raises(InputError, match=r"set env\.order"):
        plan(FIT + "logs")
    Path("logs/planet_order.csv").write_text(
        "true_planet,galaxy\n" + "".join(f"{n},{n % 3}\n" for n in range(40))
    )
    made = plan("task=foraging agent=mvt env=participants env.data=logs")
    assert made.notes["Excluded:"] == [
        "dreamer: passed 1 attention checks; needed 3 attempts at the quiz",
        "hasty: mean PRT 1.00 is too low",
        "quitter: unfinished",
        "slow: mean PRT 12.00 is above 10.08",
    ]
    visits, times = (made.inputs[made.input_sets[0][name]] for name in ("visits", "times"))
    assert visits["true_planet"] == [0, 1, 2, 3, 4, 5, 20, 21, 22, 23, 24, 25]
    assert (visits["galaxy"][6], visits["rewards"][0], times[0]) == (
        2,
        [100, 50, 25],
        [400, 401, 402],
    )

    printed = cli("sweep task=foraging agent=mvt env=participants env.data=logs out=out") + cli(
        "report out"
    )
    page = Path("out/report/index.html").read_text()
    assert "quitter: unfinished" in printed and "quitter: unfinished" in page
    assert not re.search(
        "secret", printed + re.sub(r"base64,[^\"]*", "", page) + repr(vars(made)), re.I
    )
