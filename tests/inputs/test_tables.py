import bz2
import csv
import gzip
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decisionsim import InputError
from decisionsim.inputs import frames
from decisionsim.inputs.tables import read_sheet
from decisionsim.inputs.text import read_text

NAMES = ["subjID", "trial", "reward"]
TEXT = "subjID,trial,reward\nZoë,1,1.234\nZoë,2,0.5\nb,1,1200\n"
FRAME = pd.read_csv(io.StringIO(TEXT))


def read(content, name="t.csv"):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_sheet(Path(name), NAMES)


def assert_is_the_table(sheet):
    assert sheet.ids("subjID") == ["Zoë", "Zoë", "b"]
    assert sheet.wholes("trial", 1, 2).tolist() == [1, 2, 1]
    assert sheet.numbers("reward").tolist() == [1.234, 0.5, 1200]


FORMS = {
    "plain": TEXT,
    "windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old mac": TEXT.replace("\n", "\r"),
    "excel's utf-8": TEXT.encode("utf-8-sig"),
    "excel's unicode text": TEXT.replace(",", "\t").encode("utf-16"),
    "write.csv2": FRAME.set_axis([1, 2, 3]).to_csv(sep=";", decimal=",", quoting=csv.QUOTE_ALL),
    "write.table": '"subjID" "trial" "reward"\n"4" "Zoë" 1 1.234\n"2" "Zoë" 2 0.5\n"9" "b" 1 12e2',
    "unquoted row names": "subjID\ttrial\treward\n1\tZoë\t1\t1.234\n2\tZoë\t2\t.5\n3\tb\t1\t1200\n",
    "aligned": "subjID  trial  reward\n   Zoë      1   1.234 \n   Zoë      2  0.5\n b   1  1200\n",
    "titles": "sep=,\nReward by trial,,\nRows,3\n\n" + TEXT.replace("\nb", "\n,,\n  \nb"),
    "margins": ",,Subj ID,TRIAL,reward,\nok,,Zoë,1,1.234,\n,,Zoë,2,0.5,odd\nsee,,,,,\n,,b,1,1200",
    "joined files": TEXT.replace("\nb", "\n\ufeffsubjID,trial,reward\nb"),
    "separator after each row": "subjID,trial,reward\nZoë,1,1.234,\nZoë,2,0.5,\nb,1,1200,\n",
    "thousands": TEXT.replace("1200", '"1,200.0"'),
    "spaced thousands": "subjID;trial;reward\nZoë;1;1,234\nZoë;2;0,5\nb;1;1\xa0200\n",
    "two-line note": 'subjID,trial,n,reward\nZoë,1,"a,\nb",1.234\nZoë,2,"1,2",0.5\nb,1,,1200',
    "fenced": f"```csv\n{TEXT}```\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_text_gives_the_same_table(form):
    assert_is_the_table(read(FORMS[form]))


def test_compressed_and_typed_files_give_the_same_table():
    assert_is_the_table(read(gzip.compress(TEXT.encode()), "t.csv.gz"))
    assert_is_the_table(read(bz2.compress(TEXT.encode()), "t.csv.bz2"))
    noted = FRAME.assign(note="1,2").set_axis([7, 3, 5])
    noted.to_parquet("t.parquet")
    noted.reset_index(drop=True).to_feather("t.feather")
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"about": ["reward"]}).to_excel(book, sheet_name="Notes")
        noted.to_excel(book, sheet_name="Data", startrow=2, startcol=2)
    for name in ("t.parquet", "t.feather", "t.xlsx"):
        sheet = read(None, name)
        assert_is_the_table(sheet)
        assert list(sheet.columns) == [*NAMES, "note"]
    assert sheet.where("subjid", 0) == "t.xlsx, row 4, column subjID"


def test_a_stored_number_is_never_taken_for_thousands():
    frame = FRAME.assign(reward=1.234, note="1,2")
    frame.to_parquet("t.parquet")
    frame.to_excel("t.xlsx", index=False)
    for name in ("t.parquet", "t.xlsx"):
        assert read(None, name).numbers("reward").tolist() == [1.234] * 3
    frame.assign(reward="1.234").to_excel("t.xlsx", index=False)
    with pytest.raises(InputError, match="could be a decimal or a number of thousands"):
        read(None, "t.xlsx").numbers("reward")


def test_a_merged_cell_counts_in_each_row_and_an_error_is_not_blank():
    book = openpyxl.Workbook()
    for row in (["Pilot"], NAMES, ["a", 1, 5], [None, 2, "#REF!"]):
        book.active.append(row)
    book.active.merge_cells("A1:F1")
    book.active.merge_cells("A3:A4")
    book.save("t.xlsx")
    sheet = read(None, "t.xlsx")
    assert sheet.ids("subjID") == ["a", "a"]
    with pytest.raises(InputError, match="row 4, column reward: '#REF!' is not a number"):
        sheet.numbers("reward", blanks=True)


def test_rows_on_a_second_sheet_are_not_left_out():
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Day 2")):
        sheet.append(NAMES)
        sheet.append(["a", 1, 1])
    book.save("t.xlsx")
    with pytest.raises(InputError, match="both the sheets Sheet and Day 2"):
        read(None, "t.xlsx")


def test_a_frame_is_known_by_its_content():
    columns = FRAME.to_dict("list")
    kinds = [FRAME, FRAME.set_index("subjID"), FRAME.set_axis([5, 6, 9]), pl.DataFrame(columns)]
    kinds += [pa.table(columns), FRAME.astype({"subjID": "category"})]
    assert all(map(frames.is_frame, kinds))
    assert not any(map(frames.is_frame, [FRAME["trial"], np.zeros(2), pd.DataFrame, "t.csv"]))
    (path,) = set(map(frames.as_path, kinds))
    assert_is_the_table(read_sheet(path, NAMES))
    assert frames.as_path(FRAME.assign(reward=[1.234, 0.5, 1201])) != path
    mixed = frames.as_path(FRAME.assign(subjID=[7, "a", None]))
    assert read_sheet(mixed, NAMES).texts("subjID") == ["7", "a", ""]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n", "no header that names the columns subjID, trial, reward"),
        ("subjID,trial,reward\n,,\n", "no rows below its header"),
        ("subjID,trial,reward,trial\na,1,1,1\n", "two columns named trial"),
        ("subjID,trial,Reward,REWARD\na,1,1,1\n", "two columns named reward"),
        (TEXT.replace("0.5", "0,5"), "row 3: it has 4 entries but the header has 3"),
        ("subjID,trial,reward\na,1,0,5\na,2,1,5\n", "row 2: it has 4 entries"),
        ("subjID,trial,reward,rt\na,1,1,\na,2,0,5,\na,3,1,9\n", "row 3: it has 5 entries"),
        ("subjID trial reward\na 1 1\na 2\n", "row 3: it has 2 entries"),
        ('subjID,trial,reward,n\na,1,1,"odd\na,2,1,\na,3,1,\n', "row 2: a quote"),
        ('subjID,trial,reward,n\na,1,1,x\na,2,1,"\na,3,1,"\n', "row 3: a quote"),
        ("subjID,trial\na,1\n\n" + TEXT, "a header in row 1 and another in row 4"),
        (TEXT.replace("ë", "e\u0308", 1), "may be one participant or two"),
        ("a,1,5\nsubjID,trial,reward\nz,1,1\n", "row 1: it looks like data"),
        (TEXT + "Total,,1201.7\n", "row 5, column subjID: remove this row of totals"),
        ("subjID;trial;reward\na;1;1.234\n", "row 2, column reward: 1.234 could be a decimal"),
        (TEXT.replace("1200", '"1,200"'), "row 4, column reward: 1,200 could be a decimal"),
        (TEXT.replace("1200", "1_200"), "'1_200' is not a number"),
        (TEXT.replace("1200", "1e999"), "'1e999' is not a number"),
        (TEXT.replace("1200", "1.2.0"), "'1.2.0' is not a number"),
        (TEXT.replace("1200", "NA"), "'NA' is not a number"),
        ("subjID,trial,reward\n1,1,1\nNA,1,1\n", "row 3, column subjID: the participant's id is"),
        ("subjID,trial,reward\n7,1,1\n7.0,1,1\n", "7.0 and 7 may be one participant or two"),
        (b"PK\x03\x04\x00\x00\x08", "is not text"),
    ],
)
def test_what_cannot_be_placed_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        sheet = read(content)
        sheet.ids("subjID"), sheet.numbers("reward")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet", "t.feather"])
def test_a_cut_off_or_missing_file_is_refused(name):
    with pytest.raises(InputError, match="cannot be read: No such file"):
        read(None, name)
    with pytest.raises(InputError, match="cannot be read"):
        read(gzip.compress(TEXT.encode())[:-12], name)


def test_a_file_that_unpacks_beyond_the_limit_is_refused():
    Path("big.gz").write_bytes(gzip.compress(b"0" * 2_000_000))
    with pytest.raises(InputError, match="the limit is 1 MB"):
        read_text(Path("big.gz"), 1_000_000)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1.1 1.10 1.0 1 2024_03 31E07 010", None),
        ("NA ab", None),
        ("7.0 08.00 9", "7 08 9"),
    ],
)
def test_ids_are_text(typed, meant):
    assert read("\n".join(["subjID", *typed.split()])).ids("subjID") == (meant or typed).split()


def test_blanks_are_nan_only_on_request():
    sheet = read("subjID,reward\na,NA\na,\na,2\na,n/a\n")
    assert sheet.blanks("reward").tolist() == [True, True, False, True]
    np.testing.assert_array_equal(sheet.numbers("reward", blanks=True), [np.nan, np.nan, 2, np.nan])


@given(
    st.lists(
        st.tuples(
            st.text('ab;,|\t"é. ', min_size=1).map(lambda text: f"s{text}s"),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(",;\t| "),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_what_is_written_is_read_back(rows, separator, mark, encoding):
    rows = [*rows, ("last", 0.5)]
    text = io.StringIO()
    written = [(name, repr(value).replace(".", mark)) for name, value in rows]
    csv.writer(text, delimiter=separator).writerows([("subjID", "reward"), *written])
    sheet = read(text.getvalue().encode(encoding))
    assert list(zip(sheet.ids("subjID"), sheet.numbers("reward"), strict=True)) == rows
