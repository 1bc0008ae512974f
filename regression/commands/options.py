"""The options that `fit` and `choice` share."""

import re
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

Names = Annotated[list[str], Parameter(consume_multiple=1)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FitOptions:
    alpha: float | None = None
    """The strength of the penalty. By default it is chosen by cross-validation."""
    directions: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The expected signs: auto (the default), correlation, lasso, or a list such as +,-,+ in the weights' order."""
    categories: Annotated[tuple[str, ...], Parameter(consume_multiple=1)] = ()
    """Columns to read as categories, whatever they look like."""
    compare: Annotated[bool | None, Parameter(negative="--no-compare")] = None
    """Show cross-validated errors beside the rivals'. By default, unless the table is large."""
    json: bool = False
    """Print one JSON object."""

    def signs(self) -> str | list[int]:
        from regression.inputs.directions import DEFAULT_DIRECTIONS

        if self.directions is None:
            return DEFAULT_DIRECTIONS
        if not re.fullmatch(r"[-+1, ]+", self.directions):
            return self.directions
        return [-1 if sign[0] == "-" else 1 for sign in re.findall(r"[+-]1?|1", self.directions)]


DEFAULT_FIT_OPTIONS = FitOptions()
