"""Installs each distinct set of requirements once, with uv or npm, into a folder of the cache."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from skillapp.config.message import Message
from skillapp.execution.code_cache import atomic_folder, draft_folder, write_files
from skillapp.execution.node import LOCK, NodePackages
from skillapp.execution.options import WorkerOptions
from skillapp.execution.requirements import Requirements
from skillapp.spec.diagnostics import Problem, Unloadable, unloadable

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_REBUILDS = 30
_FOR_INSTALLERS = ("SSL_", "XDG_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "HOME", "PATH", "TMP")
_FOR_UV = (*_FOR_INSTALLERS, "UV_", "NETRC")
_FOR_NPM = (*_FOR_INSTALLERS, "NPM_", "NODE_EXTRA_CA_CERTS", "ASDF_", "MISE_", "VOLTA_")
_NPM_DECORATION = re.compile(r"^npm (error|ERR!)( Log files were not written.*)?", re.MULTILINE)
_DECORATION = ("×", "╰─▶", "├─▶", "│", "error:")

Packages = Requirements | NodePackages

_installing: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


class NotReady(Exception):
    """A worker cannot be started just now, through no fault of the skill."""


class Environments:
    """Its methods block, and any thread may call them."""

    def __init__(self, cache: Path, options: WorkerOptions) -> None:
        self._cache = cache
        self._options = options
        self._rebuilds: set[Path] = set()
        self._failures: dict[Path, tuple[float, str]] = {}
        self._lock = threading.Lock()

    def install(self, requirements: Packages, allow_builds: bool) -> Path | None:
        """The folder of installed packages, or None if there are none to install. npm's has `node_modules` in it."""
        if requirements.empty:
            return None
        folder = self._folder(requirements)
        with _installing[folder]:
            if not folder.is_dir():
                with atomic_folder(folder) as draft, draft_folder(folder.parent) as scratch:
                    if isinstance(requirements, NodePackages):
                        self._run_npm(requirements, draft)
                    else:
                        action = ["install", "--compile-bytecode", "--target", str(draft), "-r", "requirements.txt"]
                        self._run_uv(requirements, action, scratch, allow_builds)
        return folder

    def installed(self, requirements: Packages, allow_builds: bool) -> Path | None:
        """Returns the packages for a call, which never waits: if they are missing, it starts a rebuild and raises."""
        if requirements.empty:
            return None
        folder = self._folder(requirements)
        if folder.is_dir():
            return folder
        with self._lock:
            failed_at, reason = self._failures.get(folder, (-SECONDS_BETWEEN_REBUILDS, ""))
            if time.monotonic() - failed_at < SECONDS_BETWEEN_REBUILDS:
                raise NotReady(Message("The skill's packages are missing, and could not be installed again."), reason)
            if folder not in self._rebuilds:
                self._rebuilds.add(folder)
                threading.Thread(target=self._rebuild, args=[requirements, allow_builds], daemon=True).start()
        raise NotReady(Message("The skill's packages are being installed. Try again shortly."), "")

    def lock_requirements(self, lines: list[str], allow_builds: bool) -> list[str]:
        """Returns the newest versions that fit these lines of a `requirements.txt`, with all that they depend on."""
        with draft_folder(self._cache / "environments") as scratch:
            action = ["compile", "--no-header", "--no-annotate", "-o", "locked.txt", "requirements.txt"]
            # uv refuses to refresh while it is told to stay offline.
            action += [] if "UV_OFFLINE" in os.environ else ["--refresh"]
            self._run_uv(Requirements("", lines), action, scratch, allow_builds)
            return (scratch / "locked.txt").read_text(encoding="utf-8").splitlines()

    def lock_packages(self, packages: NodePackages) -> dict[str, Any]:
        """Returns the lock file of the newest versions that fit. It names no registry, so any node can follow it."""
        with draft_folder(self._cache / "environments") as scratch:
            self._run_npm(
                packages, scratch, "--package-lock-only", "--prefer-online", "--omit-lockfile-registry-resolved"
            )
            return dict(json.loads((scratch / LOCK).read_bytes()))

    def _folder(self, requirements: Packages) -> Path:
        return self._cache / "environments" / requirements.key[:32]

    def _rebuild(self, requirements: Packages, allow_builds: bool) -> None:
        folder = self._folder(requirements)
        try:
            self.install(requirements, allow_builds)
        except (Unloadable, OSError) as error:
            logger.error("A skill's packages could not be installed again: %s", error)
            self._failures[folder] = time.monotonic(), str(error)
        finally:
            with self._lock:
                self._rebuilds.remove(folder)

    def _run_uv(self, requirements: Requirements, action: list[str], scratch: Path, allow_builds: bool) -> None:
        """uv runs in `scratch` and not among the skill's files, where a `uv.toml` could change its rules."""
        from uv import find_uv_bin

        (scratch / "requirements.txt").write_text("\n".join(requirements.lines), encoding="utf-8")
        (scratch / "constraints.txt").write_text("\n".join(requirements.constraints), encoding="utf-8")
        command = [find_uv_bin(), "pip", *action, "--quiet", "--color=never", "-c", "constraints.txt"]
        command += ["--python", sys.executable, "--cache-dir", str(self._cache / "uv")]
        command += [] if allow_builds else ["--no-build"]
        if complaint := self._run(command, scratch, _FOR_UV, requirements.file):
            raise Unloadable(_problem(requirements, complaint))

    def _run_npm(self, packages: NodePackages, target: Path, *options: str) -> None:
        """npm is given no other file of the skill, since an `.npmrc` could change its rules."""
        if (npm := shutil.which("npm")) is None:
            reason = Message("The packages cannot be installed, because npm is not on the server's PATH.")
            raise unloadable(reason, packages.file, fix=Message("Install Node.js with npm, and restart the console."))
        write_files(target, packages.files)
        command = [npm, "ci" if LOCK in packages.files else "install", "--omit=dev", "--ignore-scripts"]
        # A dependency's own dependency may be a git repository, whose scripts npm runs whatever it is told.
        command += ["--git=false", "--allow-git=none", "--no-audit", "--no-fund", "--no-update-notifier"]
        command += ["--loglevel=error", "--no-color", "--logs-max=0", "--cache", str(self._cache / "npm")]
        if complaint := self._run([*command, *options, "--prefix", str(target)], target, _FOR_NPM, packages.file):
            said = " ".join(_NPM_DECORATION.sub("", complaint.partition("npm error Clean install")[0]).split())[:4000]
            reason = Message("The packages cannot be installed. npm says: {said}", said=said)
            raise unloadable(reason, packages.file)
        (target / "node_modules").mkdir(exist_ok=True)

    def _run(self, command: list[str], folder: Path, variables: tuple[str, ...], file: str) -> str:
        """Runs an installer. Returns its complaint if it fails, and "" if it succeeds."""
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env={name: value for name, value in os.environ.items() if name.upper().startswith(variables)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._options.install_seconds,
            )
        except subprocess.TimeoutExpired:
            reason = Message(
                "Installing took over {install_seconds:g} s.", install_seconds=self._options.install_seconds
            )
            fix = Message("Publish again, or raise SKILL_CONSOLE_INSTALL_SECONDS.")
            raise Unloadable(Problem("error", reason, file, fix=fix)) from None
        return (
            (done.stderr.decode(errors="replace") or Message("exit status {returncode}", returncode=done.returncode))
            if done.returncode
            else ""
        )


def _problem(requirements: Requirements, complaint: str) -> Problem:
    said = " ".join(word for word in complaint.split() if word not in _DECORATION)[:4000]
    wants_build = "--no-build" in said or re.search("building .*is disabled", said, re.IGNORECASE)
    fix = Message(
        "Only wheels are taken. An admin can allow builds in Settings; run, check and test take --allow-builds."
    )
    reason = Message("The requirements cannot be installed. uv says: {said}", said=said)
    return Problem("error", reason, requirements.file, fix=fix if wants_build else "")
