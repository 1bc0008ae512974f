"""What `fit`, `predict` and `choice` print alike."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from regression.storage import to_json
from regression.terminal import print_table, printable


def describe_imputed(counts: Mapping[str, int]) -> str:
    cells = sum(counts.values())
    where = f" ({', '.join(f'{name}: {count}' for name, count in counts.items())})" if counts else ""
    return f"{cells} missing {'cell' if cells == 1 else 'cells'} filled with means{where}."


def sign_of(direction: float | None) -> str:
    return "" if not direction else "+" if direction > 0 else "-"


def finite_or_none(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None


def print_json(result: Mapping[str, Any], notes: Sequence[str], errors: Mapping[str, Sequence[float]]) -> None:
    held_out = {name: {"mean": mean, "std_error": error} for name, (mean, error) in errors.items()}
    print(to_json({**result, "notes": notes, "cv_errors": held_out}))


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print(printable(note), end="\n\n")


def print_errors(measure: str, errors: Mapping[str, Sequence[float]]) -> None:
    if errors:
        rows = ((name, *values) for name, values in errors.items())
        print_table("Cross-validated, with all tuning inside each fold", ("method", measure, "standard error"), rows)
    else:
        print("Add --compare for cross-validated errors beside the rivals'.")
