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
app.command(fit, sort_key=0)
app.command(predict, sort_key=1)
app.command(choice, sort_key=2)
app.command(two_group, sort_key=3)
app.command(study)


def main() -> int:
    return run_command(app)
