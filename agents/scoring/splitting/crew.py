"""Plays the stretches of an estimate here, or once it proves long on all cores or on Dask."""

import time
from contextlib import closing
from functools import partial

import numpy as np

from agents.policies.base import Policy, plays_compiled
from agents.scoring.splitting.ensembles import Yield, play_rounds
from agents.scoring.splitting.series import Series
from regression.errors import Refusal
from regression.replications.workers import Workers
from tetris_gym import Rules
from tetris_gym.threads import job_count

WORTH_WORKERS_SECONDS = 0.7  # about what they take to start


class Crew:
    """Each ensemble has its own random streams, so the results do not depend on where it is played."""

    def __init__(self, policy: Policy, rules: Rules, jobs: int | None, scheduler: str | None) -> None:
        self.policy, self.rules, self.workers = policy, rules, Workers(job_count(jobs), scheduler)
        self._began = time.perf_counter()
        self._first_pickle = _pickled(policy)
        self._travels: bool | None = None  # known after the first stretch

    def play(self, series: Series, rounds: int) -> None:
        is_long = self.workers.scheduler is not None or time.perf_counter() - self._began > WORTH_WORKERS_SECONDS
        workers = self.workers if self._travels and is_long else Workers(1)
        count = len(series.ensembles)
        shares = np.array_split(np.arange(count), count if workers.scheduler else min(workers.jobs or 1, count))
        play = partial(play_rounds, self.policy, self.rules, series.danger, rounds=rounds, pieces=series.round_pieces)
        jobs = {index: partial(play, [series.ensembles[i] for i in share]) for index, share in enumerate(shares)}
        with closing(workers.run(jobs)) as finished:
            done = dict(finished)

        ensembles = [ensemble for index in jobs for ensemble in done[index][0]]
        *arrays, pieces = zip(*(done[index][1] for index in jobs), strict=True)
        series.add(ensembles, Yield._make([*map(np.concatenate, arrays), sum(pieces)]), rounds)
        if self._travels is None:
            self._travels = self._can_travel()

    def _can_travel(self) -> bool:
        """A policy with a state, such as a generator, stays here: each copy of it would start from the same state."""
        if plays_compiled(self.policy) or (self._first_pickle and self._first_pickle == _pickled(self.policy)):
            return True
        if self.workers.scheduler is not None:
            raise Refusal("on Dask the policy must be picklable, and must not change as it plays: drop the scheduler")
        return False


def _pickled(policy: Policy) -> bytes | None:
    import cloudpickle

    try:
        return cloudpickle.dumps(policy)
    except Exception:  # whatever the user's object raises
        return None
