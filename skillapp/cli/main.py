import sys
from contextlib import nullcontext

import typer

from skillapp.cli.help import RootGroup
from skillapp.cli.output import stderr
from skillapp.errors import Refusal
from skillapp.interruption import unwinding_on_termination
from skillapp.spec.diagnostics import Unloadable
from skillapp.submodules import import_submodules

app = typer.Typer(
    name="skill-console",
    cls=RootGroup,
    help="Version, gray-release and watch the skills that your LLM agents call.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _area in import_submodules("skillapp.cli.commands"):
    app.add_typer(_area.app)

# These answer signals themselves, and let calls under way finish.
_SERVICES = {"serve", "worker", "demo"}


def main() -> None:
    try:
        with nullcontext() if _SERVICES.intersection(sys.argv[1:2]) else unwinding_on_termination():
            app()
    except Refusal as refusal:
        stderr.print(refusal.text)
        sys.exit(1)
    except Unloadable as error:
        stderr.print(str(error))
        sys.exit(1)
