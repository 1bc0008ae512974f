"""The distributions that the simulation draws true weights from."""

import re
from typing import NamedTuple, Self

import numpy as np

from regression.errors import Refusal
from regression.solvers.least_squares import Array

LARGEST = 1e6


class Prior(NamedTuple):
    family: str  # "U" for uniform (low, high), or "N" for normal (mean, standard deviation)
    first: float
    second: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads "U(0, 50)", "N(1, 0.5)", or "0,50" for the former."""
        wanted = f"a prior is U(low, high) or N(mean, deviation), with numbers up to {LARGEST:g}, not {text!r}"
        bare = "".join(text.split()).upper()
        match = re.fullmatch(r"([UN])\((.*)\)", bare)
        family, numbers = match.groups() if match else ("U", bare)
        try:
            first, second = map(float, numbers.split(","))
        except ValueError:
            raise Refusal(wanted) from None
        least_second = first if family == "U" else 0
        if not (abs(first) <= LARGEST and least_second <= second <= LARGEST):
            raise Refusal(wanted)
        return cls(family, first, second)

    def __str__(self) -> str:
        return f"{self.family}({self.first:.15g}, {self.second:.15g})"

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        if self.family == "U":
            return rng.uniform(self.first, self.second, size)
        return rng.normal(self.first, self.second, size)
