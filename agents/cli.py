"""The `stew-tetris` command. Each subcommand is imported only when it is used."""

from collections.abc import Iterable

from cyclopts import App

from regression.terminal import release, run_command

app = App(
    name="stew-tetris", help="Train, score, compare and watch Tetris agents.", version=release, help_format="plaintext"
)
app.command("agents.commands.train:app", name="train", help="Train an agent over replications.")
app.command("agents.commands.evaluate:evaluate", name="evaluate", help="Score a policy on whole games.")
app.command("agents.commands.estimate:estimate", name="estimate", help="Estimate a score without whole games.")
app.command("agents.commands.solve:solve", name="solve", help="Compute exact scores on a small board.")
app.command("agents.commands.compare:compare", name="compare", help="Train several agents under the same rules.")
app.command("agents.commands.watch:watch", name="watch", help="Watch a policy play, or save a clip.")
app.command("agents.commands.play:play", name="play", help="Play in the terminal, with the arrow keys.")


def _add_own_learner(tokens: list[str]) -> None:
    if tokens[:1] == ["train"] and len(tokens) > 1:
        from agents.commands import own_code, train

        if own_code.names_code(tokens[1]):
            train.add_own_learner(tokens[1])


def main(tokens: Iterable[str] | None = None) -> int:
    return run_command(app, tokens, _add_own_learner)
