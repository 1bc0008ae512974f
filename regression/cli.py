"""The `stew-regression` command."""

from cyclopts import App, Parameter

from regression.commands.choice import choice
from regression.commands.fit import fit
from regression.commands.predict import predict
from regression.commands.two_group import two_group
from regression.studies.commands import app as study
from regression.terminal import release, run_command

app = App(
    name="stew-regression",
    help="Regression with shrinkage toward equal weights (STEW).",
    version=release,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
for place, command in enumerate((fit, predict, choice, two_group)):
    app.command(command, sort_key=place)
app.command(study)


def main() -> int:
    return run_command(app)
