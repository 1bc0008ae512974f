"""Tables as people save them, through the commands. The right answer is least squares, or that of the clean file."""

import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from regression.errors import Refusal
from regression.tables.format import TableFormat
from regression.tables.reading import read_table
from regression.tables.reading import text as table_text
from regression.two_group import cases

FIXTURES = Path(__file__).parents[3] / "fixtures"
CASES = FIXTURES / "cases"


@pytest.fixture
def fit(command):
    """The unpenalized intercept and weights, or the message."""

    def run(file, target, *options, status=0):
        found = command(
            "fit", file, "--target", target, "--alpha", 0, "--no-compare", "--json", *options, status=status
        )
        return found if status else {"": found["intercept"], **found["coefficients"]}

    return run


def least_squares(file, target, predictors=None):
    frame = pd.read_csv(file)
    y = frame.pop(target)
    X = pd.get_dummies(frame[predictors or list(frame)], prefix_sep="=", drop_first=True, dtype=float)
    weights = np.linalg.lstsq(np.column_stack([np.ones(len(X)), X.fillna(X.mean())]), y)[0]
    return pytest.approx(dict(zip(["", *X], weights, strict=True)), rel=1e-6)


def save(text, name="t.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def predictions(output):
    return [float(line) if line else None for line in output.splitlines()[1:]]


def test_a_list_of_answers_is_no_fraction(fit):
    folder, used = CASES / "comma-list", ("--predictors", "age", "income")
    assert "'2,024', which may be a fraction or thousands" in fit(folder / "t.csv", "score", *used, status=1)
    assert fit(folder / "plain.csv", "score", *used) == least_squares(folder / "plain.csv", "score", ["age", "income"])
    assert "'1,2', which may be a fraction or a list" in fit(folder / "plain.csv", "score", status=1)
    assert fit(folder / "plain.csv", "score", "--categories", "channels") == least_squares(
        folder / "plain.csv", "score"
    )


@pytest.mark.parametrize("label", ["Total", "TOTAL:", "All shops", "Gesamt", ""])
@pytest.mark.parametrize("options", [(), ("--predictors", "staff", "area")])
def test_a_total_is_refused_whatever_its_label(fit, label, options):
    save((CASES / "total-then-note/t.csv").read_text().replace("Total", label))
    assert "is a summary, not a case: delete it, or give --skip-rows 14" in fit("t.csv", "sales", *options, status=1)
    clean = least_squares(CASES / "total-then-note/plain.csv", "sales", ["staff", "area"])
    assert fit("t.csv", "sales", *options, "--skip-rows", 14) == clean


@pytest.mark.parametrize(
    ("rows", "skip"),
    [
        ("Total,10,26\na,1,3\nb,2,5\nc,3,8\nd,4,10\n", "2"),
        ("a,1,3\nb,2,5\nNorth total,3,8\nc,3,8\nd,4,10\nSouth total,7,18\nGrand Total,10,26\n", "4 7 8"),
        ("a,1,3\nb,2,5\nc,3,8\nd,4,11\nAverage,2.5,6.8\n", "6"),
        ("a,1,3\nb,2,5\nc,3,8\nd,4,10\nWorld total,90,260\n", "6"),
    ],
)
def test_summaries_are_found_in_any_place(fit, rows, skip):
    assert fit(save("shop,x,y\n" + rows), "y", status=1).strip().endswith(f"--skip-rows {skip}")


@pytest.mark.parametrize("level", ["Average", "Total"])
def test_a_level_that_sounds_like_a_summary_is_a_case(fit, command, level):
    save(f"kind,x,y\nGood,1,3\nPoor,2,4\nGood,3,9\nPoor,5,10\n{level},4,7\n")
    assert fit("t.csv", "y", "--out", "m.json") == least_squares("t.csv", "y")
    new = save(f"kind,x\nGood,3\nGood,4\nGood,5\n{level},4\n", "new.csv")
    assert predictions(command("predict", "m.json", new))[3] == pytest.approx(7)


def test_average_is_a_level_that_the_model_knows(fit, command):
    weights = fit(CASES / "average-level/t.csv", "price", "--out", "m.json")
    expected = [weights[""] + weights["condition=Good"] + 60 * weights["size"], weights[""] + 80 * weights["size"]]
    assert predictions(command("predict", "m.json", CASES / "average-level/new.csv")) == pytest.approx(expected)


def test_na_among_text_is_what_the_user_says(fit, command):
    table, new = CASES / "na-level/t.csv", CASES / "na-level/new.csv"
    assert "'NA' may be a level or a missing value: give --missing 'NA'" in fit(table, "sales", status=1)
    fit(table, "sales", "--categories", "region", "--out", "m.json")
    assert predictions(command("predict", "m.json", new)) == pytest.approx([50.0], abs=0.1)
    out = command("fit", table, "--target", "sales", "--missing", "NA", "--no-compare", "--out", "m.json")
    assert "6 missing cells filled with means (region: 6)" in out
    assert command("predict", "m.json", new) == command("predict", "m.json", save("region,spend\n,5\n"))


def test_na_is_missing_among_numeric_codes_and_for_earlier_models(fit, command):
    rows = "zone,y\n1,3\n2,5\n{},4\n1,2\n2,7\n"
    expected = fit(save(rows.format("")), "y", "--categories", "zone")
    assert fit(save(rows.format("NA")), "y", "--categories", "zone") == expected
    out = command("predict", FIXTURES / "regression_model_v1.json", save("size,kind\n10,NA\n"))
    assert predictions(out) == [100 + 10 * 10 - 40 * 0.25]


@pytest.mark.parametrize(("name", "mark"), [("worldbank", ".."), ("eurostat", ":"), ("stata", ".a"), ("dash", "-")])
def test_missing_marks_are_named_and_then_missing(fit, command, name, mark):
    table, clean = CASES / f"missing-marks/{name}.csv", CASES / "missing-marks/empty.csv"
    message = fit(table, "rent", status=1)
    assert "--missing" in message and repr(mark) in message
    assert fit(table, "rent", f"--missing={mark}", "--out", "m.json") == least_squares(clean, "rent")
    assert command("predict", "m.json", table).startswith(command("predict", "m.json", clean))


@pytest.mark.parametrize(
    "cells", ["1 2 .a .b .c 1", "0 0 0 0 0 refused unsure other", "yes no - no yes", "a b #REF! a"]
)
def test_marks_never_become_levels(fit, cells):
    save("x,y\n" + "".join(f"{cell},{row}\n" for row, cell in enumerate(cells.split() * 2)))
    assert "--missing" in fit("t.csv", "y", status=1)


def test_a_number_can_mark_a_missing_value(fit):
    clean = least_squares(save("x,y\n1.5,3\n,4\n2,6\n4,7\n", "clean.csv"), "y")
    assert fit(save("x;y\n1,5;3\n-999,0;4\n2;6\n4;7\n5;-999\n"), "y", "--missing", "-999") == clean


def test_predictions_line_up_with_the_rows(fit, command):
    fit(CASES / "predict-blank-row/t.csv", "rent", "--out", "m.json")
    out = command("predict", "m.json", CASES / "predict-blank-row/new.csv")
    assert predictions(out) == pytest.approx([503, 650, 797])
    out = command("predict", "m.json", save("note,size\na,40\n\n,\nb,\nc,70\n\n\n"))
    assert predictions(out) == pytest.approx([503, None, 650, 650, 797])


@pytest.mark.parametrize("stray", ["north.", "\uff4e\uff4f\uff52\uff54\uff48", "North", "nor th", "north\u200b"])
def test_a_misspelt_level_is_refused_by_fit_and_understood_by_predict(fit, command, stray):
    save((CASES / "stray-level/t.csv").read_text().replace("north.", stray))
    assert "differs from the level 'north'" in fit("t.csv", "rent", status=1)
    fit(CASES / "stray-level/plain.csv", "rent", "--out", "m.json")
    assert command("predict", "m.json", "t.csv") == command("predict", "m.json", CASES / "stray-level/plain.csv")


def test_signs_tell_levels_apart(fit):
    save("grade,y\nA,1\nA+,2\nA-,4\nA,2\nA+,3\nA-,6\n")
    assert fit("t.csv", "y") == least_squares("t.csv", "y")


@pytest.mark.parametrize("name", ["t.tsv", "t.txt", "write_csv.csv"])
def test_the_layouts_of_r(fit, name):
    clean = least_squares(CASES / "r-write-table/write_csv.csv", "rent", ["size", "rooms"])
    assert fit(CASES / "r-write-table" / name, "rent") == clean
    assert list(read_table(CASES / "r-write-table" / name)) == ["size", "rooms", "rent"]


def test_an_extra_cell_in_every_row_is_not_taken_for_row_names(fit):
    assert "which has no name" in fit(save("x,y\n102,5,11\n76,4,9\n55,7,8\n"), "y", status=1)


@pytest.mark.parametrize(
    ("name", "options"),
    [("book.xlsx", ""), ("sep.csv", ""), ("cp1252.csv", "--encoding cp1252"), ("utf16.txt", "--encoding utf-16")],
)
def test_what_excel_saves(fit, name, options):
    folder, used = CASES / "excel-files", ("--predictors", "size", "rooms")
    clean = least_squares(folder / "utf8.csv", "rent", ["size", "rooms"])
    assert fit(folder / name, "rent", *used, *options.split()) == clean
    if options:
        assert options in fit(folder / name, "rent", status=1)


def test_extra_header_rows_are_skipped_by_number(fit):
    table = CASES / "survey-header/t.csv"
    assert "--skip-rows 2" in fit(table, "rent", status=1)
    clean = least_squares(CASES / "r-write-table/write_csv.csv", "rent", ["size", "rooms"])
    assert fit(table, "rent", "--skip-rows", 2, 3) == clean
    assert read_table(table, format=TableFormat(skip_rows=(2, 3, 5))).index[:2].tolist() == [4, 6]


@pytest.mark.parametrize("option", ["--skip-rows 0", "--encoding klingon", "--encoding hex", "--sheet one"])
def test_wrong_reading_options_are_named(fit, option):
    assert option.split()[0] in fit(CASES / "excel-files/utf8.csv", "rent", *option.split(), status=1)


def workbook(**sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["A3"].number_format = "0%"
    book.save("book.xlsx")
    return "book.xlsx"


def test_a_workbook_gives_its_stored_values(command):
    day = datetime.datetime(2024, 1, 2)
    rows = [["Survey"], ["share", "day", "ok", "sum"], [0.255, day, True, "=A3*2"], [], [1.234, day, False, "=A5*2"]]
    for format in (TableFormat(), TableFormat(decimal=",")):
        frame = read_table(workbook(data=rows), ["share", "day", "ok"], format=format)
        assert frame.to_dict("list") == {"share": [0.255, 1.234], "day": ["2024-01-02"] * 2, "ok": [1, 0]}
    assert frame.index.tolist() == [3, 5]
    with pytest.raises(Refusal, match="row 3, column 'sum' is a formula with no stored value"):
        read_table("book.xlsx")


def test_one_of_several_sheets_must_be_named(fit):
    workbook(old=[["x", "y"], [0, 0], [1, 5]], new=[["x", "y"], [0, 1], [1, 3]])
    assert "'old', 'new': choose one with --sheet" in fit("book.xlsx", "y", status=1)
    assert "no sheet 'newer'" in fit("book.xlsx", "y", "--sheet", "newer", status=1)
    assert fit("book.xlsx", "y", "--sheet", "New") == pytest.approx({"": 1, "x": 2})
    workbook(about=[["Read me"]], data=[["x", "y"], [0, 0], [1, 5]])
    assert fit("book.xlsx", "y") == pytest.approx({"": 0, "x": 5})


def test_damaged_and_large_workbooks_are_refused(fit, monkeypatch):
    book = CASES / "excel-files/book.xlsx"
    Path("cut.xlsx").write_bytes(book.read_bytes()[:2000])
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("t.csv", "x,y\n")
    for name in ("cut.xlsx", "other.zip"):
        assert "is not an .xlsx workbook" in fit(name, "rent", status=1)
    for limit in ("MAX_SHEET_CELLS", "MAX_UNPACKED_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(table_text, limit, 10)
            assert "more than the limit" in fit(book, "rent", status=1)


def test_a_category_with_too_many_levels_gets_the_true_reason(command):
    save("town,x,y\n" + "".join(f"t{row % 1001},{row},{row % 7}\n" for row in range(4004)))
    out = command("fit", "t.csv", "--target", "y", "--no-compare")
    assert "town (1,001 levels, and a category has at most 1,000)" in out


def test_a_study_takes_the_reading_options(command):
    options = ("--target", "rent", "--missing", "..", "--skip-rows", 2, "--repetitions", 1, "--jobs", 1, "--out", "out")
    assert "11 rows used" in command("study", "paths", "--csv", CASES / "missing-marks/worldbank.csv", *options)


def test_out_leaves_other_files_alone(fit):
    table = CASES / "excel-files/utf8.csv"
    for text in ("notes", "[1]", json.dumps({"format": "stew-tetris-policy", "format_version": 1})):
        assert "not a model" in fit(table, "rent", "--out", save(text, "m.json"), status=1)
        assert Path("m.json").read_text() == text


def test_two_group_counts_the_columns_of_the_clean_file():
    folder = CASES / "two-group-reader"
    names, X = cases.read_inputs(folder / "tabspace_rn.x")
    assert names == ["my a", "b", "c", "d"]
    np.testing.assert_array_equal(X, np.loadtxt(folder / "plain.x", skiprows=1))
    np.testing.assert_array_equal(cases.read_responses(folder / "head.y"), np.loadtxt(folder / "plain.y"))


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"1.5" "2"\n"3" "4"\n',
        '"1.5" "2"\n"3" "4"\n',
        '"1" "2"\n1.5 2\n3 4\n',
        '"a \\" b" "c"\n"1" 1.5 2\n"2" 3 4\n',
        "my a\tb\n1.5\t2\n3\t4\n",
        "item #1\titem #2\n1.5\t2\n3\t4\n",
        "'70s '80s\n1.5 2\n3 4\n",
    ],
)
def test_two_group_reads_odd_names_and_quoted_numbers(command, text):
    assert cases.read_inputs(Path(save(text, "x")))[1].tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize("name", ["y", "y.csv"])
@pytest.mark.parametrize("text", ["y\n1.5\n2\n", '"x"\n"1" 1.5\n"2" 2\n', '"1.5"\n"2"\n'])
def test_two_group_reads_responses_under_a_name(command, name, text):
    text = text.replace(" ", ",") if name == "y.csv" else text
    assert cases.read_responses(Path(save(text, name))).tolist() == [1.5, 2]


def test_two_group_matches_names_in_any_case_and_skips_rows_of_inputs(command):
    files = [save("A,B\nm,kg\n1,2\n3,4\n"), save("5 6", "y"), save("b a\nkg m\n2 1\n4 3\n", "x"), "y"]
    data = cases.read_cases(list(map(Path, files)), 1, TableFormat(skip_rows=(2,)))
    assert data.X.tolist() == data.X_test.tolist() == [[1, 2], [3, 4]] and data.y.tolist() == [5, 6]


def test_two_group_drops_no_input_for_want_of_a_name(command):
    with pytest.raises(Refusal, match="one name short"):
        cases.read_inputs(Path(save("a b\n0.5 1 2\n0.7 3 4\n", "x")))
