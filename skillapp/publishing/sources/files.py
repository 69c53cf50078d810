"""Where skills come from: a folder on this machine, a zip, or a git repository."""

import socket
import zipfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from skillapp.access.policy_store import read_policy
from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.errors import Refusal
from skillapp.execution.network_guard import address_refusal, host_refusal
from skillapp.models.fields import storable
from skillapp.models.imports import Import
from skillapp.spec.diagnostics import Unloadable, unloadable
from skillapp.spec.sources.checkout import with_commit
from skillapp.spec.sources.formats import Format, document_format, what_to_do
from skillapp.spec.sources.git import read_git
from skillapp.spec.sources.local import read_path
from skillapp.spec.sources.source_parsing import ANONYMOUS_SCHEMES, GitSource, looks_like_git, parse_git_source
from skillapp.spec.sources.tree import Tree
from skillapp.spec.sources.zip_archive import read_zip

_PORTS = {"https": 443, "http": 80}


@dataclass(frozen=True)
class PathSource:
    """A folder, a skill's file or a zip on this machine. Only the command line names one."""

    path: Path
    origin = Import.Origin.FOLDER

    @property
    def identity(self) -> str:
        return storable(str(self.path))

    address = identity

    def read(self, limits: Limits) -> tuple[Tree, str]:
        tree = with_commit(read_path(self.path, limits))
        return tree, tree.commit


@dataclass(frozen=True)
class Upload:
    file: Path
    label: str
    """Says where it came from. Uploads with one label are one source."""
    origin: Import.Origin = Import.Origin.ZIP
    """It is another when the file is the copy that a preview kept of a repository or a download."""
    commit: str = ""

    @property
    def identity(self) -> str:
        return parse_git_source(self.label).identity if self._is_of_git else self.address

    @property
    def address(self) -> str:
        if self._is_of_git:
            return str(parse_git_source(self.label))
        return (
            self.label if self.origin == Import.Origin.URL else f"upload:{storable(self.label.removeprefix('upload:'))}"
        )

    @property
    def _is_of_git(self) -> bool:
        return self.origin != Import.Origin.URL and looks_like_git(self.label)

    def read(self, limits: Limits) -> tuple[Tree, str]:
        if found := self.document():
            raise Unloadable(what_to_do(found, self.name))
        with self.file.open("rb") as file:
            tree = read_zip(file, limits, Path(self.name).stem)
        return tree, tree.commit or self.commit

    @property
    def name(self) -> str:
        return Path(storable(self.label).removeprefix("upload:")).name

    def document(self) -> Format | None:
        """The format, if it is a document that describes tools and not a zip of skills."""
        return None if zipfile.is_zipfile(self.file) else document_format(self.file.read_bytes())


@dataclass(frozen=True)
class Repository:
    git: GitSource
    as_user: bool = False
    """The command line fetches it with its user's rights. Otherwise the server does, for somebody else."""
    origin = Import.Origin.GIT

    @property
    def identity(self) -> str:
        return self.git.identity

    @property
    def address(self) -> str:
        return str(self.git)

    def read(self, limits: Limits) -> tuple[Tree, str]:
        guarded = not self.as_user and self.git.scheme in ANONYMOUS_SCHEMES
        return read_git(self.git, limits, as_user=self.as_user, settings=_guard(self.git) if guarded else None)


@dataclass(frozen=True)
class Link:
    """A web address of which it is not yet known what lies behind it."""

    url: str
    origin = Import.Origin.URL

    @property
    def identity(self) -> str:
        return self.url

    address = identity


Source = PathSource | Upload | Repository


def _guard(git: GitSource) -> dict[str, str]:
    """The rules of every outgoing request. Returns the git settings that hold it to the addresses that were checked."""
    url = urlsplit(git.url)
    host, port = url.hostname or "", url.port or _PORTS[git.scheme]
    if reason := host_refusal(host, read_policy().allowed_hosts):
        raise Refusal(Message("The repository is not fetched: {reason}.", reason=reason), code="ADDRESS_REFUSED")
    try:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        raise unloadable(
            Message("The name {host} could not be resolved.", host=host), fix=Message("Check the URL.")
        ) from None
    if reason := next(filter(None, map(address_refusal, addresses)), ""):
        raise Refusal(Message("The repository is not fetched: {reason}.", reason=reason), code="ADDRESS_REFUSED")
    listed = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
    pinned = {} if host in addresses else {"http.curloptResolve": f"{host}:{port}:{listed}"}
    return {"http.followRedirects": "false", **pinned}
