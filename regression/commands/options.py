"""The options that `fit` and `choice` share."""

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
    """The signs that you know, such as size=+,age=-, or +,0,- in order. Or learn them: auto, correlation or lasso."""
    categories: Annotated[tuple[str, ...], Parameter(consume_multiple=1)] = ()
    """Columns to read as categories, whatever they look like."""
    compare: Annotated[bool | None, Parameter(negative="--no-compare")] = None
    """Show cross-validated errors beside the rivals'. By default, unless the table is large."""
    json: bool = False
    """Print one JSON object."""


DEFAULT_FIT_OPTIONS = FitOptions()
