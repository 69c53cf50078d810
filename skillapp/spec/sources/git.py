"""Reads a tree from a git repository. Nothing is checked out, so no hook, filter or submodule of it ever runs."""

import io
import os
import re
import signal
import subprocess
import tempfile
import time
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from skillapp.config.limits import Limits
from skillapp.config.message import Message
from skillapp.spec.diagnostics import OverLimit, Problem, Unloadable, unloadable
from skillapp.spec.files import with_mode
from skillapp.spec.sources.source_parsing import ANONYMOUS_SCHEMES, SCHEMES, GitSource, without_credentials
from skillapp.spec.sources.tree import LEFT_OUT, Budget, Tree, is_left_out, oversized, path_fault, virtual_environments

LINK, SUBMODULE = "120000", "160000"
_NETWORK_VARIABLES = {"path", "http_proxy", "https_proxy", "no_proxy", "ssl_cert_file", "git_ssl_cainfo"}
_REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"}
_CREDENTIAL_HELPER = r"""!answer() { printf 'username=%s\npassword=%s\n' "$URL_USERNAME" "$URL_PASSWORD"; }; answer"""


def read_git(
    source: GitSource, limits: Limits, *, as_user: bool, settings: Mapping[str, str] | None = None
) -> tuple[Tree, str]:
    """Returns the tree and its commit. Only `as_user` may use this account's keys, settings and local repositories."""
    if not as_user and source.scheme not in ANONYMOUS_SCHEMES:
        fix = Message("Give an https URL, or run `skill-console publish` where the repository can be read.")
        raise unloadable(Message("The server does not fetch {scheme} URLs.", scheme=source.scheme), fix=fix)
    with tempfile.TemporaryDirectory(prefix="skill-console-git-") as scratch:
        git = _Git(Path(scratch), limits, _environment(as_user, scratch), settings or {})
        if not as_user:
            source = git.take_credentials(source)
        git.run("init", "--quiet", "--bare", "--template=")
        commit = _fetch(git, source)
        return _read_commit(git, commit, source, limits), commit


def user_environment() -> dict[str, str]:
    """In a git hook, variables name the hook's repository, and git would prefer it to the one that is meant."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}


def _environment(as_user: bool, scratch: str) -> dict[str, str]:
    if as_user:
        inherited = user_environment()
    else:
        inherited = {name: value for name, value in os.environ.items() if name.lower() in _NETWORK_VARIABLES}
        inherited |= {"HOME": scratch, "GIT_CONFIG_NOSYSTEM": "1"}
        if authorities := inherited.get("SSL_CERT_FILE"):
            # A git built on GnuTLS, as Debian's is, reads only this variable.
            inherited.setdefault("GIT_SSL_CAINFO", authorities)
    protocols = ":".join(SCHEMES if as_user else ANONYMOUS_SCHEMES)
    return inherited | {"GIT_ALLOW_PROTOCOL": protocols, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


class _Failed(Unloadable):
    """Git itself failed, and no limit was passed."""


class _Git:
    def __init__(self, scratch: Path, limits: Limits, environment: dict[str, str], settings: Mapping[str, str]) -> None:
        self._scratch, self._limits, self._environment = scratch, limits, environment
        options = {"gc.auto": "0", "maintenance.auto": "false", "fetch.unpackLimit": "1", **settings}
        self._command = ["git", f"--git-dir={scratch / 'repository'}"]
        self._command += [word for name, value in options.items() for word in ("-c", f"{name}={value}")]
        self._deadline = time.monotonic() + limits.git_seconds

    def take_credentials(self, source: GitSource) -> GitSource:
        """Moves credentials from the URL to git's environment, since any user of a machine can read command lines."""
        url = urlsplit(source.url)
        if url.username is not None:
            self._environment |= {"URL_USERNAME": unquote(url.username), "URL_PASSWORD": unquote(url.password or "")}
            origin = without_credentials(f"{url.scheme}://{url.netloc}")
            self._command += ["-c", f"credential.{origin}.helper={_CREDENTIAL_HELPER}"]
        return replace(source, url=source.public_url)

    def run(self, *arguments: str, given: str = "", most_bytes: int = 0) -> bytes:
        stdin, stdout, stderr = (self._scratch / name for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(given)
        with stdin.open("rb") as reading, stdout.open("wb") as output, stderr.open("wb") as errors:
            try:
                process = subprocess.Popen(
                    [*self._command, *arguments],
                    stdin=reading,
                    stdout=output,
                    stderr=errors,
                    cwd=self._scratch,
                    env=self._environment,
                    start_new_session=True,
                )
            except FileNotFoundError:
                reason = Message("git is not installed.")
                raise unloadable(reason, fix=Message("Install it, or publish a zip.")) from None
            self._wait(process, stdout, most_bytes or 2 * self._limits.archive_bytes + 4096)
        if process.returncode:
            said = without_credentials(stderr.read_text(errors="replace")[:2000])
            if "terminal prompts disabled" in said:
                fix = Message("Check the URL. For a private repository, write https://USER:TOKEN@HOST/PATH.")
                raise unloadable(Message("The repository's server asks for a user name and a password."), fix=fix)
            fatal = re.findall(r"^(?:fatal|error): (.+)", said, re.MULTILINE) or [said.strip()]
            reason = Message("The repository cannot be fetched: {cause}.", cause=fatal[0][:300].rstrip("."))
            raise _Failed(Problem("error", reason, fix=Message("Check the URL, the ref and who may read it.")))
        return stdout.read_bytes()

    def _wait(self, process: subprocess.Popen[bytes], stdout: Path, most_bytes: int) -> None:
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                if time.monotonic() > self._deadline:
                    reason = Message(
                        "The repository was not fetched within {git_seconds} s.",
                        git_seconds=self._limits.git_seconds,
                    )
                    raise unloadable(reason)
                if self._stored_bytes() > self._limits.archive_bytes or stdout.stat().st_size > most_bytes:
                    size, files = self._limits.archive_bytes, self._limits.archive_files
                    reason = Message(
                        "The repository is past the limit of {size:,} bytes and {files:,} files.",
                        size=size,
                        files=files,
                    )
                    raise OverLimit(reason)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _stored_bytes(self) -> int:
        size = 0
        for folder, _, names in os.walk(self._scratch / "repository"):
            for name in names:
                with suppress(FileNotFoundError):
                    size += Path(folder, name).stat().st_size
        return size


def _fetch(git: _Git, source: GitSource) -> str:
    fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    wanted = "FETCH_HEAD"
    try:
        git.run(*fetch, "--depth=1", "--", source.url, source.ref or "HEAD")
    except _Failed as failure:
        if re.fullmatch("[0-9a-f]{7,64}", source.ref):
            # A short commit id can only be looked up in the whole history.
            git.run(*fetch, "--", source.url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            wanted = source.ref
        elif "shallow" in str(failure):
            git.run(*fetch, "--", source.url, source.ref or "HEAD")
        else:
            raise
    try:
        return git.run("rev-parse", "--verify", f"{wanted}^{{commit}}").decode().strip()
    except _Failed:
        raise unloadable(Message("The repository has no commit {ref}.", ref=source.ref)) from None


def _read_commit(git: _Git, commit: str, source: GitSource, limits: Limits) -> Tree:
    try:
        most_bytes = max(limits.archive_files, 1000) * 400
        listing = git.run("ls-tree", "-r", "-l", "-z", f"{commit}:{source.subfolder}", most_bytes=most_bytes)
    except _Failed:
        reason = Message(
            'The repository has no folder "{subfolder}" at {commit}.',
            subfolder=source.subfolder,
            commit=commit[:12],
        )
        raise unloadable(reason) from None
    blobs, problems = _wanted_blobs(listing.decode(errors="replace"), limits)
    contents = io.BytesIO(git.run("cat-file", "--batch", given="".join(f"{blob}\n" for _, blob in blobs.values())))
    files, links = {}, {}
    for path, (mode, _) in blobs.items():
        content = contents.read(int(contents.readline().split()[2]))
        contents.readline()
        if mode == LINK:
            links[path] = content[:1024].decode(errors="replace")
        else:
            files[path] = with_mode(content, int(mode, 8))
    return Tree(files, source.name, tuple(problems), links, commit=commit)


def _wanted_blobs(listing: str, limits: Limits) -> tuple[dict[str, tuple[str, str]], list[Problem]]:
    blobs, problems = {}, []
    budget = Budget(limits)
    lines = [line.partition("\t") for line in unicodedata.normalize("NFC", listing).split("\0") if line]
    environments = virtual_environments(path for _, _, path in lines)
    for about, _, path in lines:
        mode, _, blob, size = about.split()
        if is_left_out(path, environments):
            continue
        if fault := path_fault(path):
            problems.append(Problem("warning", LEFT_OUT[fault], path[:200]))
        elif mode == SUBMODULE:
            reason = Message("A submodule is not fetched.")
            problems.append(Problem("warning", reason, path, fix=Message("Publish it by its own URL.")))
        elif not size.isdecimal():
            problems.append(Problem("error", Message("The repository lacks this file's content."), path))
        elif int(size) > limits.skill_bytes:
            problems.append(oversized(path, int(size), limits))
        else:
            budget.spend(path, int(size))
            blobs[path] = mode, blob
    return blobs, problems
