from typing import Any

class Episodes:
    count: int
    actions: int
    jobs: int
    max_steps: int
    started: bool
    fact_names: tuple[str, ...]
    observation_names: tuple[str, ...]
    def reseed(self, seeds: list[Any]) -> None: ...
    def clocks(self) -> bytes: ...
