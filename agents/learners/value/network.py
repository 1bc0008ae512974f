"""The value network in floating point, as torch trains it. Only `learn` imports this, once it has found torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array
from torch.nn import functional

from agents.learner import Arrays
from agents.policies.value import FIRST_SCALE, LATER_SCALE

OUTPUT_GAIN = 4  # values span about -15 to 0, which small weights would be slow to reach
STEEPEST = 3.0
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


@contextmanager
def without_denormals() -> Iterator[None]:
    """Adam's moments decay to these for rare patterns, and some processors crawl on them."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class ValueNetwork:
    """A sum of one row for each pattern on the board, then dense layers whose last row is their biases."""

    def __init__(self, shapes: Sequence[tuple[int, int]], rng: np.random.Generator, caution: float = 0) -> None:
        self.caution = caution
        first, *later = shapes
        start = [rng.normal(0, 0.05, first), *(rng.normal(0, shape[0] ** -0.5, shape) for shape in later)]
        start[-1][-1] = -0.5  # a log probability is negative
        self.layers = [torch.tensor(layer, dtype=torch.float32, requires_grad=True) for layer in start]
        self.optimizer = torch.optim.Adam(self.layers, betas=(0.9, 0.99), fused=True)

    def fit(self, patterns: NDArray[np.int32], starts: NDArray[np.int32], targets: NDArray, rate: float) -> float:
        """One step of Adam on the loss, which it returns."""
        table, *dense = self.layers
        bags = torch.from_numpy(patterns), table.detach(), torch.from_numpy(starts[:-1])
        sums = signal = functional.embedding_bag(*bags, mode="sum").requires_grad_()
        for layer in dense:
            signal = torch.addmm(layer[-1], functional.relu6(signal), layer[:-1])
        self.optimizer.zero_grad()
        loss = self._loss(OUTPUT_GAIN * signal[:, 0], torch.from_numpy(targets))
        loss.backward()
        # Torch would sort the patterns to find the table's gradient. A sparse product needs no order.
        boards = csc_array((np.ones(len(patterns), np.float32), patterns, starts), (len(table), len(targets)))
        table.grad = torch.from_numpy(boards @ np.asarray(sums.grad))
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        return loss.item()

    def _loss(self, values: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Squared error fits the mean of the targets' logs, which underrates a risk that is now and then far greater.

        With caution c and e = c (target - value), the loss 2 (exp(e) - e - 1) / c² fits the mean of the risks to the
        power c. Past `STEEPEST` it goes on in a straight line.
        """
        if not self.caution:
            return functional.mse_loss(values, targets)
        error = self.caution * (targets - values)
        bounded = error.clamp(max=STEEPEST)
        return (2 * (bounded.exp() * (1 + error - bounded) - error - 1) / self.caution**2).mean()

    def rounded(self) -> list[NDArray[np.int16]]:
        """The layers as `ValuePolicy` takes them."""
        scales = [FIRST_SCALE, *[LATER_SCALE] * (len(self.layers) - 2), LATER_SCALE * OUTPUT_GAIN]
        return [
            (layer.detach() * scale).round_().clamp_(-32767, 32767).short().numpy()
            for layer, scale in zip(self.layers, scales, strict=True)
        ]

    def snapshot(self) -> Arrays:
        arrays = {}
        for index, layer in enumerate(self.layers):
            arrays[f"layer_{index}"] = layer.detach().numpy().copy()
            arrays |= {f"{name}_{index}": self.optimizer.state[layer][name].numpy().copy() for name in _ADAM_STATE}
        return arrays

    def restore(self, arrays: Arrays) -> None:
        for index, layer in enumerate(self.layers):
            layer.detach().copy_(torch.tensor(arrays[f"layer_{index}"]))
            self.optimizer.state[layer] = {name: torch.tensor(arrays[f"{name}_{index}"]) for name in _ADAM_STATE}
