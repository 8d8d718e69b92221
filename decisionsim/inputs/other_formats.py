"""Naming a file that is not read as it stands, with the line that converts it."""

import re
from collections import Counter
from pathlib import Path

from decisionsim.common.errors import InputError
from decisionsim.inputs.sheets import Sheet, folded
from decisionsim.inputs.text import require_file

_SPSS = "an SPSS file", "in R, write.csv(haven::read_{suffix}('{path}'), '{csv}')"
_R = "an R data file", "in R, write.csv(get(load('{path}')[1]), '{csv}')"
_EPRIME = "an E-Prime file", "in E-DataAid, choose File, Export, Excel"
CONVERSIONS = {
    ".mat": (
        "a MATLAB file",
        "in MATLAB, writetable(struct2table(structfun(@(x) x(:), load('{path}'), "
        "'UniformOutput', false)), '{csv}') if it holds a vector for each column",
    ),
    ".rds": ("an R data file", "in R, write.csv(readRDS('{path}'), '{csv}')"),
    ".dta": ("a Stata file", "in Python, pandas.read_stata('{path}').to_csv('{csv}')"),
    ".psydat": ("a PsychoPy file", "use the .csv file that PsychoPy saved beside it"),
    **dict.fromkeys((".rda", ".rdata"), _R),
    **dict.fromkeys((".sav", ".por"), _SPSS),
    **dict.fromkeys((".edat", ".edat2", ".edat3", ".emrg", ".emrg2", ".emrg3"), _EPRIME),
}
_NUMBERED = re.compile(r"(.*?[^\W\d_])([\s_.-]?)\d+")
LEAST_WIDE = 4


def _refusal(path: Path, kind: str, how: str) -> InputError:
    line = how.format(path=path, csv=path.with_suffix(".csv"), suffix=path.suffix[1:].lower())
    return InputError(f"{path} is {kind}, and must be saved as a table: {line}")


def refuse_by_suffix(path: Path) -> None:
    """Refuse the files of MATLAB, R, SPSS and their like."""
    if conversion := CONVERSIONS.get(path.suffix.lower()):
        require_file(path)
        raise _refusal(path, *conversion)


def refuse_by_text(path: Path, text: str) -> None:
    """Refuse the log that E-Prime writes beside its data file."""
    if text.startswith("*** Header Start ***"):
        raise _refusal(path, "E-Prime's raw log", f"open its .edat file and, {_EPRIME[1]}")


def refuse_wide(sheet: Sheet, missing: str, id_column: str | None) -> None:
    """Refuse a table that lacks the column ``missing`` and has a column for each trial."""
    counts = Counter(
        found.groups() for name in sheet.columns if (found := _NUMBERED.fullmatch(name))
    )
    series = [stem for stem, count in counts.items() if count >= LEAST_WIDE]
    is_named = any(folded(stem) == folded(missing) for stem, _ in series)
    if not (is_named or 2 * sum(map(counts.__getitem__, series)) > len(sheet.columns)):
        return
    stems, mark, path = [stem for stem, _ in series], series[0][1], sheet.path_of(0)
    read = (
        f"read_csv('{path}', sep={sheet.separator!r})"
        if sheet.separator
        else f"read_excel('{path}')"
    )
    raise InputError(
        f"{path} is a wide table, with a column for each trial, and needs a row for each: in "
        f"Python, pandas.wide_to_long(pandas.{read}.reset_index(), {stems}, "
        f"{id_column or 'index'!r}, 'trial', {mark!r}).to_csv('long.csv')"
    )
