import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import cell_of, plan

from decisionsim import InputError
from decisionsim.inputs.images import read_dark
from decisionsim.inputs.maps import read_drawing

CASES = Path(__file__).with_name("cases")
ROWS = ["#...#", "##...", ".....", "#..##"]
BLOCKED = np.array([[mark == "#" for mark in row] for row in ROWS])
NUMBERS = pd.DataFrame(BLOCKED.astype(int))
SPARSE = pd.DataFrame(np.where(BLOCKED, "#", ""))


def drawn(content, name="map.txt"):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_drawing(Path(name), 64)


def savetxt(array):
    text = io.StringIO()
    np.savetxt(text, array)
    return text.getvalue()


FORMS = {
    "utf-16": "\r\n".join(ROWS).encode("utf-16"),
    "titles": "Café, room 1\n\n# drawn by Ann\n".encode("cp1252") + "\n".join(ROWS).encode(),
    "indented": "".join(f"  {' '.join(row)} \n" for row in ROWS),
    "one column": "".join(f'"{row}",,\n' for row in ROWS),
    "from column c": "My map;;;;;;\n;;;;;;\n" + "".join(f";;{';'.join(r)};\n" for r in ROWS),
    "empty cells": SPARSE.to_csv(index=False, header=False),
    "empty cells and tabs": SPARSE.to_csv(index=False, header=False, sep="\t"),
    "spaces": "\n".join(ROWS).replace(".", " "),
    "digits": "\n".join(ROWS).replace(".", "0").replace("#", "1"),
    "pandas": NUMBERS.to_csv(),
    "floats": NUMBERS.astype(float).to_csv(index=False, header=False, sep=";", decimal=","),
    "exponents": NUMBERS.astype(float).to_csv(index=False, header=False, float_format="%.0E"),
    "numpy": savetxt(BLOCKED),
    "r": NUMBERS.set_axis([f"V{n}" for n in range(1, 6)], axis=1).set_axis([1, 2, 3, 4]).to_csv(),
    "movingai": "type octile\nheight 4\nwidth 5\nmap\n@.G.T\nOW...\n..S..\n@..@@\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_map(form):
    assert drawn(FORMS[form]) == ROWS


def test_workbooks_pictures_and_compressed_files_give_the_same_map():
    NUMBERS.to_excel("numbers.xlsx", index=False, header=False, startrow=1, startcol=2)
    SPARSE.to_excel("sparse.xlsx", index=False, header=False)
    Image.fromarray(~BLOCKED).save("map.bmp")
    Path("map.txt.gz").write_bytes(gzip.compress("\n".join(ROWS).encode()))
    for name in ("numbers.xlsx", "sparse.xlsx", "map.bmp", "map.txt.gz"):
        assert drawn(None, name) == ROWS, name


def layout(name, more=""):
    return cell_of(f"task=terrain env.layout={CASES / name} {more}").inputs["map"].value


def test_maps_from_other_programs():
    assert layout("map_empty_cells.csv") == ["#.G.#", *["....."] * 3, "#.S.#"]
    assert layout("map_zero_one.csv") == ["..G..", ".##..", ".....", ".....", "..S.."]
    open_row = "." * 8
    assert drawn(None, CASES / "map_movingai.map") == ["########", "###...##", *[open_row] * 6]
    assert layout("map_movingai.map")[:2] == ["########", "###.G.##"]
    assert layout("map.png") == [
        "....G...",
        open_row,
        *["..####.."] * 2,
        *[open_row] * 3,
        "....S...",
    ]


@pytest.mark.parametrize("size", [15, 11])
def test_a_list_of_blocked_cells_lies_on_a_map_of_the_given_size(size):
    rows = layout("map_xy.csv", f"env.size={size}")
    assert (len(rows), len(rows[0])) == (size, size)
    found = {
        (x, y) for y, row in enumerate(rows[::-1]) for x, mark in enumerate(row) if mark == "#"
    }
    assert found == {(3, 4), (3, 5), (9, 8)}
    Path("none.csv").write_text("X,Y\n")
    assert "#" not in "".join(layout(Path("none.csv").absolute()))
    with pytest.raises(InputError, match="row 4, column Y: 8 is not a whole number from 0 to 7"):
        layout("map_xy.csv", "env.size=8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("XXXXX\n.....\n.....", "line 1 holds 'X'"),
        ("@@@@@@@@\n@@@...@@\n........", "line 1 holds '@'"),
        ("TTW@O\n.....\n.....", "line 1 holds 'T'"),
        (".....\n..1..\n.....", "line 2 holds '1'"),
        ("0,0,0\n0,2,0\n0,0,0", "line 2 holds '2'"),
        ("NaN,0,0\n0,1,0\n0,0,0", "line 1 has a gap or a word"),
        ("0,0,0\n0,,0\n0,0,1", "line 2 holds ''"),
        ("3,4\n3,5\n", "line 1 holds '3'"),
        ("....\n.. ..\n....", "line 2 has a gap"),
        ("#,,#,\n,,,\n#,,#,", "may be free cells or a margin"),
        ("Room\n,,\n#,,#\n,,\n#,,#", "may be free cells or a margin"),
        ("#,,#\n,\n#,,#", "line 2 has 2 cells"),
        ("type octile\nheight 3\nwidth 2\nmap\n..\n..\n", "does not hold the 2 by 3 cells"),
        ("." * 65, "is 65 by 1: the limit is 64"),
    ],
)
def test_a_doubtful_map_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        drawn(text)


def test_a_picture_is_read_at_any_depth():
    dark = read_dark(CASES / "grey8.png")
    assert dark.sum() == 8
    Image.fromarray(np.where(dark, 0.1, 0.9).astype("f4")).save("float.tif")
    for path in (CASES / "grey16.png", Path("float.tif")):
        assert (read_dark(path) == dark).all()
    first, second = (plan(f"task=terrain task.image={CASES}/grey{n}.png") for n in (8, 16))
    assert first.inputs == second.inputs


@pytest.mark.parametrize(("levels", "side"), [((0, 1), "darker"), ((180, 255), "lighter")])
def test_a_picture_that_would_read_as_blank_is_refused(levels, side):
    Image.fromarray(np.where(BLOCKED, *levels).astype("u1")).save("mask.png")
    with pytest.raises(InputError, match=f"all of it is {side} than mid-grey"):
        read_dark(Path("mask.png"))
