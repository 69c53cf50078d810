import re

import pytest
from typer.testing import CliRunner

from skillapp.cli.main import app


@pytest.mark.parametrize("line", ["", "--help", "rollout", "rollout --help", "rollout start --help", "serve --help"])
def test_a_flag_is_shown_without_a_value(line):
    shown = CliRunner().invoke(app, line.split(), env={"COLUMNS": "200"}).output
    shown = re.sub(r"\x1b\[[\d;]*m", "", shown)
    assert re.search(r"--help +Show this message", shown)
    assert not re.search("<bool>|BOOLEAN", shown)
    if "start" in line:
        assert re.search(r"--wait +Exit 0", shown)
        assert re.search(r"--reason +(<str>|TEXT) +Kept", shown)
