"""Score the published policies on the same games."""

from agents import evaluate, load_policy

for name in ("equal-weights", "dellacherie", "bcts", "dt20", "dt10"):
    print(f"{name:>13}: {evaluate(load_policy(name), games=1000, seed=0)}")
