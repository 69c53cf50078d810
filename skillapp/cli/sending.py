"""`publish --url`. The source is read here, with this user's rights, and sent as a zip."""

import socket
import time
from functools import partial
from pathlib import Path
from typing import Any

from skillapp.cli.remote import RemoteConsole, through_outage
from skillapp.config.limits import Limits
from skillapp.errors import Refusal
from skillapp.publishing.report import Progress, Report
from skillapp.spec.sources.checkout import with_commit
from skillapp.spec.sources.git import read_git
from skillapp.spec.sources.local import read_path
from skillapp.spec.sources.source_parsing import GitSource
from skillapp.spec.sources.zip_archive import pack_tree


def label_of(path: Path) -> str:
    """The name that another console knows a folder or a file of this machine by."""
    return f"{socket.gethostname()}:{path.as_posix()}"


def send_source(
    place: Path | GitSource, choices: dict[str, Any], console: RemoteConsole, progress: Progress, label: str = ""
) -> Report:
    progress.stage, limits = "fetching", Limits.from_environment()
    if isinstance(place, GitSource):
        tree, _ = read_git(place, limits, as_user=True)
        label = label or str(place)
    else:
        tree = with_commit(read_path(place, limits))
        label = label or label_of(place)
    fields = choices | {"source": label, "background": True}
    state = console.ask("POST", "/skills", expect="state", data=fields, files={"file": ("skills.zip", pack_tree(tree))})
    while state["state"] == "running":
        time.sleep(0.25)
        state = through_outage(partial(console.ask, "GET", f"/imports/{state['id']}", expect="state"))
        progress.stage, progress.done, progress.total = state["stage"] or "waiting", state["done"], state["total"]
    if error := state["error"]:
        raise Refusal(error["message"], code=error["code"], hint=error["hint"])
    return Report.model_validate(state["report"])
