"""Score the published policies on the same games."""

import cyclopts

from agents import evaluate, load_policy


def main(*, games: int = 1000) -> None:
    for name in ("equal-weights", "dellacherie", "bcts", "dt20", "dt10"):
        print(f"{name:>13}: {evaluate(load_policy(name), games=games, seed=0)}")


if __name__ == "__main__":
    cyclopts.run(main)
