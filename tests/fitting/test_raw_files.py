"""Labs' files as they come give the fits of the clean table, or a message with the setting."""

import gzip
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from choice_support import learners, prepared, q_learning_nll, results
from scipy import stats
from support import cli, plan
from trial_models import Rater, Timed, ratings

import decisionsim
from decisionsim import InputError
from decisionsim.fitting.sessions import Session
from decisionsim.tasks.choices.models import Hyperbolic, QLearning, Wsls

FIT = "task=fit agent=q_learning"


@pytest.fixture
def clean():
    frame = learners([0.2, 0.5, 0.8], [2, 3, 2], 30)
    return frame.assign(subjID="p" + frame["subjID"].astype(str))


def essence(data, model=QLearning, **values):
    """Each participant's choices, columns and starts of blocks, or their fault."""
    found = {}
    for cell in prepared(model, data, **values)[0]:
        stored = cell.inputs["session"].value
        own = "problem" in stored or Session.of(stored)
        found[cell.env.flat["participant"]] = stored.get("problem") or (
            own.choices.tolist(),
            own.values.tolist(),
            own.starts,
        )
    return found


def save(frame, name="data/{}.csv", drop=(), **options):
    for who, own in frame.groupby("subjID"):
        path = Path(name.format(who))
        path.parent.mkdir(parents=True, exist_ok=True)
        own.drop(columns=list(drop)).to_csv(path, index=False, **options)


def inputs_of(line):
    made = plan(f"{FIT} {line}")
    return [made.inputs[each["session"]].get("numbers") for each in made.input_sets]


def advised(line):
    """The message that stops ``line``, and the quoted settings in it."""
    with pytest.raises(InputError) as caught:
        plan(f"{FIT} {line}")
    quoted = re.findall(r""""env\.[^"]+"|'env\.[^']+'""", str(caught.value))
    return str(caught.value), quoted


def test_a_folder_or_a_pattern_gives_the_table(clean):
    save(clean)
    Path("data/README.txt").write_text("Each subject made a choice.")
    Path("data/notes.json").write_text('{"lab": "x"}')
    Path("data/._p1.csv").write_bytes(b"\0")
    assert essence("data") == essence("data/p*.csv") == essence(clean)
    save(clean, "bare/{}.csv.gz", ["subjID"])
    assert essence("bare") == essence(clean)
    assert essence("bare/p2.csv.gz") == {"p2": essence(clean)["p2"]}
    save(clean, "deep/{}/task.csv", ["subjID"])
    assert list(essence("deep/**/*.csv")) == ["p1/task", "p2/task", "p3/task"]
    with pytest.raises(InputError, match=r"data/q\*.csv matches no file"):
        essence("data/q*.csv")


def test_each_file_has_its_own_format(clean):
    clean["outcome"] = clean["outcome"] * 1.125 + (clean["trial"] == 1) * 0.375
    save(clean[:30])
    save(clean[30:60].rename(columns={"outcome": "Outcome"}), sep=";", decimal=",")
    clean[60:].iloc[:, ::-1].to_excel("data/p3.xlsx", index=False)
    assert essence("data") == essence(clean)


def test_a_bad_file_is_named_and_spares_the_others(clean):
    save(clean.astype(object).assign(outcome=clean["outcome"].mask(clean.index == 33, "oops")))
    Path("data/p3.csv").write_text("subjID,trial\np3,1\n")
    found = essence("data")
    assert found["p1"] == essence(clean)["p1"]
    assert found["p2"] == "participant p2, p2.csv, row 5, column outcome: 'oops' is not a number"
    assert found["p3.csv"].startswith("p3.csv has no column choice")
    Path("data/p1 (1).csv").write_bytes(Path("data/p1.csv").read_bytes())
    with pytest.raises(InputError, match="hold the same rows"):
        essence("data")


def test_a_file_of_several_people_is_not_taken_for_one(clean):
    for name in "sub", "Versuchsperson":
        with pytest.raises(InputError, match=f"set 'env.id={name}'"):
            essence(clean.rename(columns={"subjID": name}))
    assert essence(clean.rename(columns={"subjID": "participant_id"})) == essence(clean)
    with pytest.raises(InputError, match="has no column subjID"):
        decisionsim.fit("wsls", clean[:30].drop(columns="subjID"), out="out")


def test_bids_runs(clean):
    runs = clean.assign(run=(clean["trial"] - 1) // 15 + 1, trial=(clean["trial"] - 1) % 15)
    for run, own in runs.groupby("run"):
        name = f"ds/sub-{{0}}/func/sub-{{0}}_task-cards_run-{run}_events.tsv"
        save(own, name, ["subjID", "run"], sep="\t")
    Path("ds/sub-p1/sub-p1_scans.tsv").write_text("filename\nx\n")
    assert "env.by=run" in essence("ds")["sub-p1"]
    blocked = list(essence(runs, env__block="run").values())
    assert list(essence("ds", env__block="run").values()) == blocked
    assert list(essence("ds", env__block="file").values()) == blocked
    assert list(essence("ds", env__order="file").values()) == list(essence(clean).values())
    second = essence(clean[clean["trial"] > 15])["p2"]
    assert essence("ds", env__rows="run == 2")["sub-p2"] == second


JSON_FORMS = {
    "records": lambda x: x.to_json(orient="records"),
    "lines": lambda x: x.to_json(orient="records", lines=True),
    "pandas": lambda x: x.to_json(indent=2),
    "lists": lambda x: json.dumps(x.to_dict("list")),
    "wrapped": lambda x: json.dumps({"version": 1, "data": {"trials": x.to_dict("records")}}),
    "by person": lambda x: json.dumps(
        [
            {"subjID": who, "trials": own.drop(columns="subjID").to_dict("records")}
            for who, own in x.groupby("subjID")
        ]
    ),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json(clean, form):
    Path("log.json.gz").write_bytes(gzip.compress(JSON_FORMS[form](clean).encode()))
    assert essence("log.json.gz") == essence(clean)


def test_json_that_is_cut_off_or_has_two_tables(clean):
    rows = clean.to_dict("records")
    for text, message in [
        (json.dumps(rows)[:-9], "line 1 column"),
        (json.dumps({"a": rows, "b": rows}), "both a and b hold rows"),
    ]:
        Path("log.json").write_text(text)
        with pytest.raises(InputError, match=message):
            essence("log.json")


def test_jspsych_with_the_outcome_in_the_row_below(clean):
    Path("data").mkdir()
    for who, own in clean.groupby("subjID"):
        rows = [{"subject": who, "stimulus": "<p>Hi,\nthere</p>", "response": {"Q0": "30"}}]
        for row in own.itertuples():
            rows.append({"task": "pick", "response": "fj"[row.choice - 1], "rt": 400})
            rows.append({"task": "feedback", "response": None, "won": row.outcome == 1})
        Path(f"data/{who}_log.json").write_text(json.dumps(rows))
    keys = {"env__choice": "response", "env__columns__outcome": "next.won"}
    for rows in "task == 'pick'", "rt > 200":
        assert essence("data", env__rows=rows, **keys) == essence(clean)


def test_exports_of_eprime_gorilla_and_psychopy(clean):
    flags = "STRING\tINTEGER\tSTRING\tSTRING\nSUBJECT\tLOG_LEVEL\tVARIABLE\tVARIABLE\n1\t2\t2\t2\n"
    text = clean.rename(columns={"subjID": "Subject"}).to_csv(sep="\t", index=False)
    Path("eprime.txt").write_text(flags + text, encoding="utf-16")
    assert essence("eprime.txt") == essence(clean)
    gorilla = clean.rename(columns={"subjID": "Participant Private ID"})
    Path("gorilla.csv").write_text(gorilla.to_csv(index_label="Event Index") + "END OF FILE\n")
    assert essence("gorilla.csv") == essence(clean)
    practice = clean[clean["trial"] < 4].assign(**{"practice.thisN": [0, 1, 2] * 3})
    save(pd.concat([practice, clean]).rename(columns={"choice": "key_resp.keys"}), drop=["trial"])
    line = "env.data=data env.choice=key_resp.keys"
    save(clean, "plain/{}.csv", ["trial"])
    assert inputs_of(f"{line} {advised(line)[1][0]}") == inputs_of("env.data=plain")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.mat", "MATLAB file.*writetable"),
        ("a.RData", "R data.*load"),
        ("a.sav", "SPSS.*read_sav"),
    ],
)
def test_other_formats_are_named(name, words):
    Path(name).write_bytes(b"\0\1")
    for data in name, ".":
        with pytest.raises(InputError, match=words):
            essence(data)


def test_the_line_for_a_wide_table_converts_it(clean):
    wide = clean.pivot(index="subjID", columns="trial")
    wide.set_axis([f"{name}_{trial}" for name, trial in wide], axis=1).to_csv("wide.csv")
    message = advised("env.data=wide.csv")[0]
    exec(message.partition("is a wide table")[2].partition("in Python, ")[2], {"pandas": pd})
    assert essence("long.csv") == essence(clean)


def test_a_row_has_the_number_that_a_spreadsheet_shows(clean):
    frame = clean.astype(object).assign(stimulus="<p>Pick\none</p>")
    frame.loc[5, "outcome"] = "oops"
    assert "row 7, column outcome" in essence(frame)["p1"]


@pytest.mark.parametrize(
    "formula",
    [
        "gain + loss",
        "gain - abs(loss)",
        "-(-gain - loss)",
        "2 * (feedback == 'win') - 1",
        "1 if `Won (y/n)` else -1",
        "max(gain, 0) + min(loss, 0)",
    ],
)
def test_derived_columns_on_the_command_line(clean, formula):
    won = clean.pop("outcome")
    clean.assign(outcome=2 * won - 1).to_csv("clean.csv")
    parts = {"gain": won, "loss": won - 1, "feedback": np.where(won, "win", "none")}
    clean.assign(**parts, **{"Won (y/n)": np.where(won, "yes", "no")}).to_csv("raw.csv")
    setting = shlex.quote(f"env.columns.outcome={formula}")
    assert inputs_of(f"env.data=raw.csv {setting}") == inputs_of("env.data=clean.csv")


def test_a_formula_is_no_misspelt_name_and_its_faults_are_shown(clean):
    assert essence(clean, env__columns__outcome="-outcome") == essence(
        clean.assign(outcome=-clean["outcome"])
    )
    frame = clean.assign(loss=["x", *[0] * 89])
    found = essence(frame, env__columns__outcome="outcome + loss")
    assert "row 2" in found["p1"] and "loss is x" in found["p1"]
    assert found["p2"] == essence(clean)["p2"]


def test_a_derived_choice_leaves_a_missed_trial_missed(clean):
    frame = clean.assign(key=clean.pop("choice").map({1: "f", 2: "j"}))
    frame.loc[[3, 40], "key"] = [None, "slow"]
    found = essence(frame, env__choice="key == 'j'", env__missed=("slow",))
    assert found == essence(frame.drop([3, 40]), env__choice="key")


def test_an_empty_entry_is_no_loss_unless_the_formula_says_so(clean):
    frame = clean.assign(outcome=np.where(clean["outcome"], "win", ""))
    assert "is not a number" in essence(frame, env__columns__outcome="outcome == 'win'")["p1"]
    assert essence(frame, env__columns__outcome="outcome != null") == essence(clean)


def test_a_missed_trial_may_come_again_under_its_number(clean):
    frame = pd.concat([clean[4::9].assign(choice=None), clean]).sort_index(kind="stable")
    assert essence(frame) == essence(clean)
    assert essence(frame.assign(trial=(frame["trial"] - 1) % 10)) == essence(clean)


@pytest.mark.parametrize("slip", ["Main", "main.", "ma\N{LATIN SMALL LETTER I WITH ACUTE}n"])
def test_a_label_with_a_slip_is_not_passed_over(clean, slip):
    frame = clean.assign(phase=["main", slip, *["main"] * 88])
    for setting in {"env__rows": "phase == 'main'"}, {"env__block": "phase"}:
        with pytest.raises(InputError, match=r"row 3, column phase: .* in one way"):
            essence(frame, **setting)
    assert essence(frame, env__rows=f"phase in ['main', '{slip}']") == essence(clean)


def test_a_file_without_the_tested_column_does_not_vanish(clean):
    save(clean.assign(phase="main"))
    save(clean[:30])
    with pytest.raises(InputError, match=r"p1\.csv has nothing in the column phase"):
        essence("data", env__rows="phase == 'main'")
    assert list(essence("data", env__rows="phase == 'main' and phase != null")) == ["p2", "p3"]


def test_a_test_of_rows_agrees_with_pandas(clean):
    frame = clean.assign(rt=np.arange(90) % 7 / 10, part=["a", "b", 3] * 30)
    test = "rt + 0.2 >= 0.3 and (part in ['a', '3'] or trial % 4 == 0) and subjID != 'p2'"
    with pytest.raises(InputError, match=r"neither true nor false for choices.csv, row 3"):
        essence(frame, env__rows="part == 'a' or part > 1")
    kept = frame.query("rt > 0 and (part != 'b' or trial % 4 == 0) and subjID != 'p2'")
    assert essence(frame, env__rows=test) == essence(kept)
    with pytest.raises(InputError, match=r"keeps no row of choices\.csv; part holds a, b, 3"):
        essence(frame, env__rows="part == 'c'")


@pytest.mark.parametrize(
    ("column", "marks"),
    [
        ("phase", ("practice", "main")),
        ("Procedure[Block]", ("PracProc", "T")),
        ("practice", (1, 0)),
    ],
)
def test_practice_stops_with_a_test_that_works(clean, column, marks):
    frame = clean.assign(**{column: np.where(clean["trial"] <= 5, *marks)})
    frame.to_csv("raw.csv")
    clean.to_csv("all.csv")
    clean[clean["trial"] > 5].to_csv("main.csv")
    without, including = (x.replace("\\`", "`") for x in advised("env.data=raw.csv")[1])
    assert inputs_of(f"env.data=raw.csv {without}") == inputs_of("env.data=main.csv")
    assert inputs_of(f"env.data=raw.csv {including}") == inputs_of("env.data=all.csv")
    assert "marks a practice" in advised("env.data=raw.csv 'env.rows=trial > 1'")[0]
    assert len(inputs_of(f"env.data=raw.csv 'env.by={column}'")) == 6


def test_blocks_stop_a_learner_until_they_are_settled(clean):
    frame = clean.assign(Block=(clean["trial"] - 1) // 10)
    with pytest.raises(InputError, match=r"'env.block=Block' .* env.block=none"):
        essence(frame)
    assert essence(frame, env__block="none") == essence(clean)
    assert essence(frame, env__block="block")["p1"][2] == [0, 10, 20]
    assert essence(clean.assign(block=1)) == essence(clean)
    assert essence(frame.assign(**dict.fromkeys(Hyperbolic.columns, 1)), Hyperbolic)


@pytest.mark.parametrize("restarts", [False, True])
def test_blocks_named_by_words_are_in_each_participants_order(clean, restarts):
    number = (clean["trial"] - 1) // 10
    words = np.array(["gain", "loss", "mixed"])[(number + clean.index // 30) % 3]
    trial = clean["trial"] - 10 * number * restarts
    frame = clean.assign(block=words, trial=trial)
    frame = frame if restarts else frame.sample(frac=1, random_state=0)
    assert essence(frame, env__block="block") == essence(clean.assign(b=number), env__block="b")


@pytest.mark.parametrize("code", [-999, 0, 9, -1, "timeout"])
def test_a_code_never_becomes_an_option(clean, code):
    late = clean.index % 6 == 2
    frame = clean.assign(
        choice=clean["choice"].astype(object).mask(late, code), outcome=clean["outcome"] * ~late
    )
    with pytest.raises(InputError, match=rf"row 4, .*env.missed=\[{code}\].*env.options"):
        essence(frame)
    assert essence(frame, env__missed=(code,)) == essence(clean[~late])
    assert max(essence(frame, env__options=(1, 2, code))["p1"][0]) == 2


def test_three_options_from_zero_are_three_options():
    frame = learners([0.3] * 3, [1] * 3, 60, (0.7, 0.5, 0.3))
    assert essence(frame.assign(choice=frame["choice"] - 1)) == essence(frame)


def test_outcomes_that_all_count_as_wins(clean):
    with pytest.raises(InputError, match=r"all count as wins.*agent.win_above=1"):
        essence(shifted := clean.assign(outcome=clean["outcome"] + 1), Wsls)
    fits = results(Wsls, shifted, agent__win_above=1)
    assert list(fits["nll"]) == list(results(Wsls, clean)["nll"])


@pytest.mark.parametrize("form", ["counted", "uncounted", "sorted"])
def test_a_session_that_was_pasted_twice(clean, form):
    frame = pd.concat([clean, clean[30:60]]).assign(**dict.fromkeys(Hyperbolic.columns, 1))
    frame = frame.drop(columns="trial") if form == "uncounted" else frame
    frame = frame.sort_values("trial") if form == "sorted" else frame
    for model in QLearning, Hyperbolic:
        found = essence(frame, model)
        assert "the session comes twice" in found["p2"] and len(found["p1"][0]) == 30
    assert len(essence(frame, env__order="file")["p2"][0]) == 60


def test_responses_are_filtered_derived_and_checked_too():
    frame = ratings([0.3, 0.6], 0.1).round(2)
    raw = frame.assign(said=(frame["rating"] * 100).round()).drop(columns="rating")
    raw.loc[3, "said"] = -9999
    save(pd.concat([raw.assign(phase="main"), raw.assign(phase="other")]))
    keys = {"env__rows": "phase == 'main'", "env__columns__rating": "said / 100"}
    with pytest.raises(InputError, match=r"row 5, column said: -9999 looks like a code"):
        essence("data", Rater, **keys)
    frame.loc[3, "rating"] = np.nan
    coded = essence("data", Rater, env__missed=(-9999,), **keys)
    np.testing.assert_equal(coded, essence(frame, Rater))
    timed = pd.DataFrame({"subjID": 1, "key": ["left", "right"] * 9, "rt": [-999, *[0.4] * 17]})
    with pytest.raises(InputError, match=r"env.missed=\[-999\]"):
        essence(timed, Timed)


PEOPLE = "participant_id\tgroup\tage\tname\nsub-01\tA\t30\tAda\n2\tB\tn/a\tBo\n03\tA\t41\tCy\n"


@pytest.fixture
def study():
    frame = learners([0.2, 0.5, 0.8], [2, 3, 2], 30)
    save(frame)
    Path("data/people.tsv").write_text(PEOPLE)
    return frame


def test_people_choose_cells_rows_and_columns(study):
    line = f"{FIT} env.data=data env.people=data/people.tsv"
    ids = plan(f"{FIT} env.data=data/?.csv").cells["id"]
    assert list(plan(f"{line} \"where=people.group == 'A'\"").cells["id"]) == list(ids[::2])
    for age in "people.age", "people.`age`", "`people.age`":
        assert list(plan(f"{line} 'where={age} == null'").cells["id"]) == [ids[1]]
    keys = {"env__rows": "people.group == 'A'", "env__columns__outcome": "outcome * people.age"}
    scaled = study.assign(outcome=study["outcome"] * study["subjID"].map({1: 30, 3: 41})).dropna()
    assert essence("data", env__people="data/people.tsv", **keys) == essence(scaled)


@pytest.mark.parametrize(
    ("text", "setting", "message"),
    [
        (PEOPLE, "where=people.gruop==1", "did you mean group"),
        (PEOPLE, "where=people.age>1 env.people=null", "set env.people"),
        (PEOPLE.replace("03", "04"), "", "no row for the participant 3"),
        (PEOPLE.replace("03", "2"), "", "row 4, column participant_id: 2 comes twice"),
        (PEOPLE.replace("n/a", "2O"), "env.covariates=[age]", "row 3, column age: '2O' is not a"),
    ],
)
def test_a_fault_in_the_people_is_refused(study, text, setting, message):
    Path("data/people.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        plan(f"{FIT} env.data=data env.people=data/people.tsv {setting}")


def test_covariates_group_the_results_and_edits_compute_only_what_they_touch(study):
    keys = {"people": "data/people.tsv", "covariates": ["group", "age"], "out": "out"}
    fits = decisionsim.fit("q_learning", "data", **keys)
    assert list(fits["people.group"]) == ["A", "B", "A"]
    first = fits.iloc[0]
    assert first["nll"] == pytest.approx(
        q_learning_nll(study[:30], first["alpha"], first["alpha"], first["beta"])
    )
    summary = decisionsim.summarise("out", by=["people.group"]).to_pandas().query("output == 'nll'")
    assert list(summary["mean"]) == pytest.approx([fits["nll"][::2].mean(), fits["nll"][1]])

    Path("data/people.tsv").write_text(PEOPLE.replace("\tB", "\tC"))
    save(study[60:-1])
    line = f"{FIT} env.data=data env.people=data/people.tsv env.covariates=[group]"
    assert "1 replicate in 1 cell" in cli(f"sweep {line} out=out dry_run=true")
    decisionsim.fit("q_learning", "data", **keys)
    with pytest.warns(UserWarning, match="1 cell of older code or input"):
        current = decisionsim.load("out").sort_by("env.participant").to_pydict()
    assert (current["trials"], current["people.group"]) == ([30, 30, 29], ["A", "C", "A"])
    stored = plan(line)
    assert "Ada" not in repr([stored.people, stored.inputs, stored.notes])


def test_two_groups_of_people_are_compared_as_independent_samples():
    people = pd.DataFrame({"id": range(1, 7), "group": [*"AABABB"]})
    frame = learners([0.3] * 6, [3] * 6, 30)
    fits = decisionsim.fit("wsls", frame, people=people, covariates=["group"], out="out")
    (found,) = decisionsim.compare("out", "nll", *({"people.group": x} for x in "AB")).to_pylist()
    samples = (fits["nll"][people["group"] == x] for x in "AB")
    assert found["p"] == pytest.approx(stats.ttest_ind(*samples, equal_var=False).pvalue)


def test_a_table_is_known_as_in_stored_plans_so_that_edits_supersede_their_fits(clean):
    clean.to_csv("w.csv", index=False)
    assert list(plan(f"{FIT} env.data=w.csv").files) == [
        f"w.csv {reading}" for reading in ("9d7bfc", "b65112", "8b346b")
    ]
