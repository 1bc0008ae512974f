"""What a table's cells mean: a number, a missing value or a level."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regression.errors import Refusal

MISSING = ("", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "?", ".")
MISSING_NUMBER = ("NA", "na")  # among text, it may be North America or sodium
MAYBE_MISSING = re.compile(r"n[./]?a\.?|nan|null|[-\u2013\u2014.:?*]+|\.[a-z]|\\N|#[a-z/0]+[!?]", re.IGNORECASE)
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that a workbook holds without its value
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:([.,])[0-9]*)?|([.,])[0-9]+)(?:[eE][+-]?[0-9]+)?")
# $5, 12 kg, 1 234,5 and (3), but not the date 31.12.2024
NUMBER_WITH_TRIMMINGS = re.compile(r"(?!\d+\.\d\d?\.(?:\d\d){1,2}$)\W{0,3}\d[\d.,'\u2019\s]{0,30}\D{0,8}")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
MAYBE_LIST = re.compile(r"([1-9]\d?),([1-9]\d?)")  # the answers ticked in a survey, if they rise
PLAIN_DIGITS = {0x2212: "-"} | {0xFEE0 + ord(plain): plain for plain in "+-.0123456789"}  # minus, and full width
INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
# Signs are kept, since A, A+ and A- are three grades.
PUNCTUATION = re.compile(r"^['\"]+|[.,;:'\"]+$|(?<=[^\W\d])[-_ .'\u2019]+(?=[^\W\d])")

Kind = Literal["number", "text"]


def tidy(text: str) -> str:
    """Text with its accents composed and its spaces made plain, so that what looks alike is alike."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def name_key(name: str) -> str:
    """What is left of a column's name without its case and spacing."""
    return tidy(INVISIBLE.sub("", unicodedata.normalize("NFKC", name)).casefold().replace("_", " "))


def level_key(level: str) -> str:
    """What is left of a level without its case, spacing and punctuation."""
    return PUNCTUATION.sub("", name_key(level)).strip() or level


def holds_numbers(counts: Mapping[str, int]) -> bool:
    """Whether half of a column's cells are numbers, or half of its distinct texts look like numbers."""
    numbers = [text for text in counts if NUMBER.fullmatch(text)]
    if 2 * sum(counts[text] for text in numbers) >= sum(counts.values()):
        return True
    return 2 * len({*numbers, *filter(NUMBER_WITH_TRIMMINGS.fullmatch, counts)}) >= len(counts)


def decimal_mark(cells: Iterable[tuple[int, str, str]], separator: str) -> str:
    """The mark that cells of numbers show beyond doubt. Each comes as its row, its column's name and its text."""
    certain: Counter[str] = Counter()
    doubts = []
    for row, name, cell in cells:
        number = NUMBER.fullmatch(cell) or NUMBER.fullmatch(cell.translate(PLAIN_DIGITS))
        if not number or not (mark := number[1] or number[2]):
            continue
        listed = MAYBE_LIST.fullmatch(cell)
        if MAYBE_THOUSANDS.fullmatch(number[0]):
            if mark == "," or separator == ";":
                doubts.append((row, name, cell, mark, "thousands", "remove the thousands separators"))
        elif listed and int(listed[1]) < int(listed[2]) and separator != ";":
            doubts.append((row, name, cell, mark, "a list", "name the column in --categories"))
        else:
            certain[mark] += 1
    if certain:
        return "," if certain[","] > certain["."] else "."
    if doubts:
        row, name, cell, mark, other, remedy = doubts[0]
        raise Refusal(
            f"row {row} has {cell!r}, which may be a fraction or {other}, in column {name!r}: "
            f"give --decimal {mark} if a fraction, or else {remedy}"
        )
    return "," if separator == ";" else "."


def typed(column: pd.Series, kind: Kind | None, decimal: str, marks: Collection[str]) -> NDArray[Any]:
    """One column as floats or as text, by its `kind` or else by its cells. `marks` are the user's for missing."""
    if column.dtype.kind in "fiub":
        values = column.to_numpy(np.float64)
    else:
        codes, distinct = pd.factorize(column.fillna(""))
        texts = [tidy(cell) for cell in distinct.tolist()]
        if UNCALCULATED in texts:
            place = (column == UNCALCULATED).to_numpy().argmax()
            raise Refusal(
                f"row {column.index[place]}, column {column.name!r} is a formula with no stored value: "
                "open the workbook in a spreadsheet and save it"
            )
        absent = {*MISSING, *marks}
        no_number = {*absent, *MISSING_NUMBER}
        counts: Counter[str] = Counter()
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            if text not in no_number:
                counts[text] += count
        if kind != "text" and all(text.lower() in TRUTH for text in counts):
            return np.array([TRUTH[text.lower()] if text in counts else np.nan for text in texts])[codes]
        if kind == "text" or (kind is None and not holds_numbers(counts)):
            return np.array([None if text in absent else text for text in texts], object)[codes]
        values = np.array([parse_number(text, decimal) if text in counts else np.nan for text in texts])[codes]
        wrong = np.isnan(values) & np.array([text in counts for text in texts])[codes]
        if wrong.any():
            raise refuse_cell(column, wrong, _not_a_number(column[wrong], kind, decimal))
    if np.isinf(values).any():
        raise refuse_cell(column, np.isinf(values), "is not a finite number")
    if marks:
        values = np.where(np.isin(values, [parse_number(mark, decimal) for mark in marks]), np.nan, values)
    return values


def check_levels(column: pd.Series) -> None:
    """Refuse a level that may be a missing value, or another level misspelt."""
    levels = column.value_counts().index
    spellings: dict[str, str] = {}
    for level in levels:
        usual = spellings.setdefault(level_key(level), level)
        if MAYBE_MISSING.fullmatch(level):
            reason = f"may be a level or a missing value: give {missing_option(level)}, or --categories {column.name!r}"
        elif usual != level:
            reason = (
                f"differs from the level {usual!r:.60} only in case, spacing or punctuation: "
                f"fix it, or give --categories {column.name!r} to keep both"
            )
        else:
            continue
        raise refuse_cell(column, (column == level).to_numpy(), reason)


def match_levels(column: pd.Series, levels: Collection[str]) -> pd.Series:
    """A column in the spelling of known `levels`. Any other level is refused."""
    alike: dict[str, list[str]] = {}
    for level in levels:
        alike.setdefault(level_key(level), []).append(level)
    column = without_na_among_codes(column, levels)
    spellings = {}
    for text in column.dropna().unique():
        matches = [text] if text in levels else alike.get(level_key(text), [])
        if len(matches) != 1:
            reason = f"is not a level that the model knows: {', '.join(map(repr, levels)):.200}"
            if MAYBE_MISSING.fullmatch(text):
                reason += f". Give {missing_option(text)} if it marks a missing value"
            raise refuse_cell(column, (column == text).to_numpy(), reason)
        spellings[text] = matches[0]
    return column.map(spellings)


def without_na_among_codes(column: pd.Series, levels: Iterable[str]) -> pd.Series:
    """Where the other levels are numbers, NA is missing, as in any column of numbers."""
    if all(NUMBER.fullmatch(level) or level in MISSING_NUMBER for level in levels):
        return column.mask(column.isin(MISSING_NUMBER))
    return column


def refuse_cell(column: pd.Series, wrong: NDArray[np.bool_], reason: str) -> Refusal:
    """A refusal of the first cell that is `wrong`."""
    place = wrong.argmax()
    return Refusal(f"row {column.index[place]}, column {column.name!r}: {str(column.iloc[place])!r:.60} {reason}")


def missing_option(mark: str) -> str:
    """The option that makes `mark` a missing value, as it is typed."""
    return f"--missing={mark!r:.60}" if mark.startswith("-") else f"--missing {mark!r:.60}"


def _not_a_number(wrong: pd.Series, kind: Kind | None, decimal: str) -> str:
    text = tidy(wrong.iloc[0])
    other = "," if decimal == "." else "."
    if not np.isnan(parse_number(text, other)):
        remedies = [f"give --decimal {other} if that is the mark of the whole table"]
    elif NUMBER_WITH_TRIMMINGS.fullmatch(text):
        remedies = ["remove any units and thousands separators"]
    else:
        remedies = [
            f"give {missing_option(text)} if it marks a missing value",
            f"give --skip-rows {wrong.index[0]} if the row is not a case",
        ]
    if kind is None:
        remedies += ["leave the column out with --predictors", "list it in --categories"]
    return f"is not a number like -1234{decimal}5. Fix it, or {', or '.join(remedies)}"


def parse_number(text: str, decimal: str) -> float:
    """The value of a number written with this decimal mark, or else NaN."""
    text = text.translate(PLAIN_DIGITS)
    number = NUMBER.fullmatch(text)
    return float(text.replace(",", ".")) if number and (number[1] or number[2] or decimal) == decimal else np.nan
