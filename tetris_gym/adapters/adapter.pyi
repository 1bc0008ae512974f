from typing import Generic, TypeVar

from tetris_gym.engine.episodes import Episodes

_Game = TypeVar("_Game", bound=Episodes)

class Adapter(Generic[_Game]):
    episodes: _Game
    @property
    def started_episodes(self) -> _Game: ...
