import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regression.errors import Refusal
from regression.tables import reading as tables
from regression.tables.format import TableFormat
from regression.tables.observations import load_observations
from regression.tables.reading import rows as table_rows

CLEAN = "rent,floor area,kind,lift\n741.39,68,old,yes\n715.8,,new,no\n,30.5,new,no\n-5e2,55,,yes\n"
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def european(text):
    return text.replace(",", ";").replace(".", ",")


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": european(CLEAN),
    "quoted decimal commas": CLEAN.replace("741.39", '"741,39"').replace("715.8", '"715,8"').replace("30.5", '"30,5"'),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": 'Rents, 2003\n"Source: the\ncity"\n\n' + CLEAN,
    "padded title": "Rents;;;\nYear;2003;;\n" + european(CLEAN),
    "title as wide as the table": "Rents, Munich, May, wave B\n" + CLEAN,
    "titles with the other separator": "Rents, Munich\nMay, 2003\nBy A, B\n" + european(CLEAN),
    "title that is a column's name": "Rent\n" + CLEAN,
    "separator line": "sep=;\n" + european(CLEAN),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("lift,", "lift"),
    "NA": CLEAN.replace("8,,", "8,NA,").replace("55,,", "55,N/A,").replace("\n,", "\n n/a ,"),
    "spaces and case": CLEAN.replace(",", " , ").replace("rent", " RENT").replace("floor area", "Floor_Area"),
    "R's write.table": '"rent" "floor area" "kind" "lift"\n'
    + "".join(
        f'"r{i}" {line}\n'
        for i, line in enumerate(CLEAN.replace(",,", ",?,").replace("\n,", "\nNA,").replace(",", " ").splitlines()[1:])
    ),
    "empty columns at the left": "".join(f",,{line}\n" for line in CLEAN.splitlines()),
    "full-width digits": CLEAN.replace("68", "\uff16\uff18"),
    "row labels": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "booleans and a minus sign": CLEAN.replace("yes", "TRUE").replace("no", "false").replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("predictors", [None, ["floor area", "KIND,lift"]])
def test_every_form_gives_the_clean_problem(saved, form, predictors):
    problem = load_observations(saved(FORMS[form]), "rent", predictors)
    np.testing.assert_array_equal(problem.X, [[68, 1, 1], [np.nan, 0, 0], [55, np.nan, 1]])
    np.testing.assert_array_equal(problem.y, [741.39, 715.8, -500])
    assert (problem.names[1:], problem.dropped_rows, sum(problem.missing_cells.values())) == (
        ["kind=old", "lift"],
        1,
        2,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace("55", "5S"), "row 7, column 'floor area': '5S' is not a number"),
        (CLEAN.replace("55", "unknown"), "row 5, column 'floor area': 'unknown'"),
        (CLEAN.replace("55", "inf"), "row 5, column 'floor area': 'inf' is not a finite"),
        (CLEAN.replace("55", "1e200"), "row 5, column 'floor area': '1e.200' is past the limit"),
        ("rent,a\n1,$5\n2,$6\n3,$5\n", r"row 2, column 'a': '\$5'"),
        ("rent,a\nlow,1\nhigh,2\n", "row 2, column 'rent': 'low'"),
        ("rent;a\n1,5;1.234\n2,5;2\n", "row 2, column 'a': '1.234' is not a number like -1234,5"),
        ('rent,a\n"1,234",1\n2,2\n', "row 2 has '1,234', which may be a fraction or thousands"),
        ("rent;a\n1.234;1\n2;2\n", "--decimal"),
        (CLEAN.replace("55,,yes", "55,NEW,yes"), "row 5, column 'kind': 'NEW' differs .* only in case"),
        (CLEAN.replace("715.8,,", "715.8,"), "row 3 has 3 of the 4 cells"),
        (CLEAN.replace("715.8", "715,8"), "row 3 has no in column 5"),
        (CLEAN + "957,153,Total,\n", r"row 6 \('Total'\) is a summary"),
        (CLEAN.replace("lift", "kind"), "columns 3 and 4 are both called 'kind'"),
        (CLEAN.replace("rent", "rents"), "no column 'rent'; the nearest names are 'rents'"),
        (CLEAN.replace("old", '"old'), "row"),
        ("1,2\n3,4\n", "numbers where names should be"),
        ("rent,a\n", "at least 2 rows"),
        ("rent,a\n1,2\n", "at least 2 rows"),
        ("rent\n1\n2\n", "no column to predict from"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("old", "äld").encode("latin-1"), "UTF-8"),
    ],
)
def test_refusals_name_the_file_and_the_cause(saved, text, message):
    with pytest.raises(Refusal, match=rf"table\.csv: .*{message}"):
        load_observations(saved(text), "rent")


def test_options_settle_what_is_unclear(saved):
    problem = load_observations(
        saved("y;a;b\n1,234;1;x\n2;4+;1\n"), "y", ["a"], categories=["a"], format=TableFormat(decimal=",")
    )
    assert (problem.y.tolist(), problem.names, problem.X.tolist()) == ([1.234, 2], ["a=4+"], [[0], [1]])


def test_labels_and_empty_columns_are_left_out_unless_asked_for(saved):
    path = saved("name,y,x,notes\n" + "".join(f"{name},{i},{i % 3},\n" for i, name in enumerate("abcdefg")))
    assert load_observations(path, "y").left_out.keys() == {"name", "notes"}
    assert len(load_observations(path, "y", ["name"]).names) == 6


def test_dates_with_dots_are_labels(saved):
    path = saved("day,y,x\n" + "".join(f"0{i}.02.2024,{i},{i % 3}\n" for i in range(1, 8)))
    assert list(load_observations(path, "y").left_out) == ["day"]


def test_a_bad_cell_is_found_far_down_a_file_read_in_chunks(saved, monkeypatch):
    monkeypatch.setattr(table_rows, "CHUNK_CELLS", 1000)
    rows = "y;x\n" + "0,5;1,25\n" * 3000
    assert tables.read_table(saved(rows + "1;\N{MINUS SIGN}1,25\n"))["x"].sum() == 2999 * 1.25
    with pytest.raises(Refusal, match="row 3002, column 'x': 'oops'"):
        tables.read_table(saved(rows + "1;oops\n"))
    with pytest.raises(Refusal, match="3002"):
        tables.read_table(saved(rows + "1;2;3\n"))


def test_limits(saved, monkeypatch):
    with pytest.raises(Refusal, match="20,001 columns"):
        tables.read_table(saved("a," * 20_000 + "a\n"))
    monkeypatch.setattr(table_rows, "MAX_CELLS", 10)
    with pytest.raises(Refusal, match="limit of 10 cells"):
        tables.read_table(saved(CLEAN))


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    st.sampled_from([",.", ";.", ";,", "\t,", "|.", ",,"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_numbers_come_back(saved, rows, marks, quoting):
    text, rows = io.StringIO(), [(0.5, 0.25), *rows]
    cells = [[repr(value).replace(".", marks[1]) for value in row] for row in rows]
    csv.writer(text, delimiter=marks[0], quoting=quoting).writerows([["a", "b"], *cells])
    np.testing.assert_allclose(tables.read_table(saved(text.getvalue())), rows, rtol=1e-11, atol=1e-307)


PIECES = [*',;\t"\n\r .-e1', "\n", "\0", "NA", "True", "rent", "9" * 400, "\ufeff", "²", "1e999"]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 9), st.sampled_from(PIECES)), max_size=6))
def test_a_mangled_table_is_read_or_refused(saved, edits):
    text = CLEAN
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        problem = load_observations(saved(text), "rent")
    except Refusal as error:
        assert "table.csv" in str(error)
    else:
        assert np.isfinite(problem.y).all() and problem.X.shape == (len(problem.y), len(problem.names))
