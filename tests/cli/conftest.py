import shlex

import pytest
from typer.testing import CliRunner

from skillapp.cli.main import app


def invoke(line, *more):
    """Runs a command in this process. A refusal is the result's `exception`."""
    return CliRunner().invoke(app, [*shlex.split(line), *more])


@pytest.fixture(params=["in the home folder", "with --url"])
def command(request, console):
    remote = ["--url", console.url, "--key", console.key("operator")] if "url" in request.param else []
    return lambda line: invoke(line, *remote)
