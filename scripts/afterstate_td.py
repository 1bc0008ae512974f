"""A small torch network learns the value of raw boards by temporal differences. Copy this file and change it.

    python scripts/afterstate_td.py --out runs/td
    stew-tetris compare scripts/afterstate_td.py:AfterstateTD m-learning bcts --replications 3 --out runs/td-compare

It needs torch, which the `value` extra installs.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cyclopts
import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from agents import Learner, Policy, Run, compare, load_policy
from agents.learners.m_learning import MLearning
from tetris_gym import Afterstates, Rules, Simulator

# Lines alone say little until a game is nearly lost, so each piece also earns something for the empty rows above it.
LINE_REWARD, EMPTY_ROW_REWARD = 0.1, 0.03


class ValueNetwork(nn.Module):
    """One layer looks at each three neighbouring columns, and a second at the whole board."""

    def __init__(self, rules: Rules, units: int = 64) -> None:
        super().__init__()
        self.columns = nn.Linear(3 * rules.height, units)
        leaky = nn.LeakyReLU(0.1, inplace=True)  # most plain ReLUs of the second layer would die early
        self.board = nn.Sequential(
            leaky, nn.Flatten(), nn.Linear(rules.width * units, units), leaky, nn.Linear(units, 1)
        )

    def forward(self, boards: torch.Tensor) -> torch.Tensor:
        height = boards.shape[1]
        columns = nn.functional.pad(boards.mT, (0, 0, 1, 1), value=1)  # the walls are full columns
        triples = columns.flatten(1).unfold(1, 3 * height, height)
        return self.board(self.columns(triples.float()))[:, 0]


class Greedy(Policy):
    """Plays the placement with the greatest reward plus value."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.network = rules, ValueNetwork(rules)

    @torch.no_grad()
    def action_values(self, after: Afterstates) -> NDArray[np.float32]:
        boards = after.boards[after.mask]
        rewards = LINE_REWARD * after.lines[after.mask] + EMPTY_ROW_REWARD * (~boards.any(2)).sum(1)
        values = np.full(after.mask.shape, -np.inf, np.float32)
        values[after.mask] = rewards + self.network(torch.from_numpy(boards)).numpy()
        return values

    def actions(self, simulator: Simulator, states: NDArray[np.void]) -> NDArray[np.int64]:
        return self.action_values(simulator.afterstates(states)).argmax(1)

    def to_json(self) -> dict[str, Any]:
        return self.network.state_dict()

    @classmethod
    def from_json(cls, stored: dict[str, Any], rules: Rules) -> Self:
        policy = cls(rules)
        policy.network.load_state_dict({name: torch.tensor(values) for name, values in stored.items()})
        return policy


@dataclass(frozen=True, kw_only=True)
class AfterstateTD(Learner):
    """Temporal-difference learning of afterstate values, on raw boards.

    Attributes:
        iterations: Rounds of `steps` steps.
        steps: Each places one piece in every game, and takes one gradient step.
        envs: Games played at once.
        batch: Boards in one gradient step.
        memory: How many of the latest boards it draws from.
        discount: γ.
        learning_rate: Adam's first rate. It falls linearly to zero.
    """

    iterations: int = 30
    steps: int = 1000
    envs: int = 32
    batch: int = 256
    memory: int = 30_000
    discount: float = 0.9
    learning_rate: float = 0.003

    name = "afterstate-td"
    told = "raw boards; a reward for empty rows; mirror symmetry"

    def checkpoints(self) -> list[int]:
        """Few, since scoring a good policy takes as long as training it."""
        return [self.iterations // 10, self.iterations // 4, self.iterations // 2]

    def learn(self, run: Run) -> Iterator[tuple[Policy, int]]:
        # Set up. Every seed comes from `run.rng`, so each replication has its own.
        rng = run.rng("training")
        torch.manual_seed(rng.integers(2**32))
        torch.set_flush_denormal(True)  # unused units decay to numbers on which processors crawl
        policy = Greedy(run.rules)
        optimizer = torch.optim.Adam(policy.network.parameters(), self.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, self.iterations * self.steps)
        envs: Any = gym.make_vec("StewTetris-v0", self.envs, autoreset_mode="SameStep", **dataclasses.asdict(run.rules))
        envs.reset(seed=rng.integers(2**63, size=self.envs).tolist())
        boards = np.zeros((self.memory, run.rules.height, run.rules.width), np.uint8)
        targets = np.zeros(self.memory, np.float32)

        after, calls = envs.afterstates(), 0
        values = policy.action_values(after)
        for step in range(1, self.iterations * self.steps + 1):
            # Play greedily. The random pieces are all the exploration that it needs.
            actions, slots = values.argmax(1), np.arange(calls, calls + self.envs) % self.memory
            boards[slots] = after.boards[np.arange(self.envs), actions]
            _, _, lost, _, _ = envs.step(actions)
            calls += self.envs

            # V(board) <- γ max(reward + V(next board)) under the piece that came, or 0 if that lost the game.
            after = envs.afterstates()
            values = policy.action_values(after)
            targets[slots] = np.where(lost, 0, self.discount * values.max(1))

            # Fit a batch, half of it mirrored.
            chosen = rng.integers(min(calls, self.memory), size=self.batch)
            batch = boards[chosen]
            batch[::2] = batch[::2, :, ::-1]
            loss = nn.functional.mse_loss(policy.network(torch.from_numpy(batch)), torch.from_numpy(targets[chosen]))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()

            run.log(loss=loss)
            if step % self.steps == 0:
                yield policy, calls


def main(*, out: Path, iterations: int = 30, steps: int = 1000, replications: int = 3, games: int = 100) -> None:
    """Train it, and compare it with M-learning and BCTS."""
    agents: dict[str, Learner | Policy] = {
        "Afterstate TD": AfterstateTD(iterations=iterations, steps=steps),
        "M-learning": MLearning(iterations=iterations),
        "BCTS": load_policy("bcts"),
    }
    print(compare(agents, out, replications=replications, games=games, curve_games=games // 5 + 1).to_markdown())


if __name__ == "__main__":
    cyclopts.run(main)
