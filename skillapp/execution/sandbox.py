"""Confine a worker with bubblewrap: it sees the system's programs, Python, its own files and nothing else."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import skillapp
from skillapp.config.message import Message, joined
from skillapp.execution.options import SandboxMode, WorkerOptions

SKILL_FOLDER = "/skill"
PACKAGES_FOLDER = "/packages"
NODE_MODULES = "/node_modules"
"""Node looks for packages in each folder above a script, so both `require` and `import` find them here."""
SCRATCH_MOUNTS = ("/tmp", "/dev/shm")
CONSOLE_PACKAGE = Path(skillapp.__file__).parent

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu")
# Not all of /etc: a service's own settings and keys live there too.
_ETC = (
    *("alternatives", "fonts", "group", "ld.so.cache", "localtime", "mime.types", "os-release", "passwd"),
    *("gai.conf", "hosts", "nsswitch.conf", "protocols", "resolv.conf", "services"),
    *("ca-certificates", "crypto-policies", "pki/ca-trust", "pki/tls/cert.pem", "pki/tls/certs"),
    *("ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf"),
)
_SANDBOX_OWN = ("proc", "dev", "sys", *(path[1:] for path in (SKILL_FOLDER, PACKAGES_FOLDER, NODE_MODULES)))
APPARMOR_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_DENIALS = ("Permission denied", "Operation not permitted", "No permissions")


@dataclass(frozen=True)
class Isolation:
    sandboxed: bool
    reason: str
    blocked: bool = False
    """A sandbox is required and there is none, so no Python skill may run."""
    program: str = ""
    limits_scratch: bool = False

    @property
    def name(self) -> str:
        return "bubblewrap" if self.sandboxed else "process"

    @property
    def summary(self) -> str:
        if self.sandboxed:
            return Message("Python skills run in a bubblewrap sandbox.")
        if self.blocked:
            return joined(Message("No Python skill can run."), self.reason)
        return joined(
            Message("Python skills run with no sandbox, so they can read all that this server can."), self.reason
        )


def isolation_in_force(options: WorkerOptions) -> Isolation:
    """Says which isolation workers get, and why. The first use tries bubblewrap, and blocks for a moment."""
    if options.sandbox is SandboxMode.OFF:
        return Isolation(False, Message("SKILL_CONSOLE_SANDBOX is off."))
    found = _try_bubblewrap(shutil.which("bwrap"))
    if options.sandbox is SandboxMode.REQUIRED and not found.sandboxed:
        return Isolation(
            False, joined(Message("SKILL_CONSOLE_SANDBOX requires a sandbox."), found.reason), blocked=True
        )
    return found


def libraries() -> list[str]:
    """Returns the folders of the console's own dependencies. Class skills take pydantic from there."""
    return [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]


def sandbox_command(
    isolation: Isolation,
    options: WorkerOptions,
    folder: Path,
    packages: Path | None,
    *,
    network: bool,
    memory_mb: int,
    node_packages: Path | None = None,
) -> list[str]:
    """Returns the bubblewrap arguments that go before a worker's own command."""
    size = ["--size", str(min(memory_mb << 20, sys.maxsize // 2))] if isolation.limits_scratch else []
    shown = [(path, "--ro-bind-try") for path in (*_python_folders(), *options.readable)]
    shown += [(path, "--bind-try") for path in options.writable]
    command = list(_base(isolation.program))
    for mount in SCRATCH_MOUNTS:
        command += [*size, "--tmpfs", mount]
    # Outer folders first: a writable folder that holds the console's own code must not make that writable.
    for path, how in sorted(shown, key=lambda mount: len(mount[0].parts)):
        command += [how, str(path), str(path)]
    for path in _hidden_places(options.hidden, [*map(Path, _SYSTEM), *(path for path, _ in shown)]):
        command += ["--tmpfs", str(path), "--remount-ro", str(path)]
    command += ["--ro-bind", str(folder), SKILL_FOLDER]
    if packages:
        command += ["--ro-bind", str(packages), PACKAGES_FOLDER]
    if node_packages:
        command += ["--ro-bind", str(node_packages / "node_modules"), NODE_MODULES]
    if network:
        command.append("--share-net")
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/", "--"]


def is_shown(path: Path, options: WorkerOptions) -> bool:
    """Says whether every sandboxed worker sees a path of this machine."""
    shown = (*map(Path, _SYSTEM), *_python_folders(), *options.readable, *options.writable)
    return any(path.is_relative_to(folder) for folder in shown)


def private_mounts(options: WorkerOptions) -> list[str]:
    """Returns the scratch mounts that are a worker's own. An operator may have put the host's in their place."""
    return [mount for mount in SCRATCH_MOUNTS if not is_shown(Path(mount), options)]


def on_disk(path: Path) -> bool:
    """Any text may be asked about, such as a program's argument. `Path.exists` raises for one that is too long."""
    return os.path.exists(path)  # noqa: PTH110


def folder_fault(path: Path, options: WorkerOptions, *, writable: bool) -> str:
    """Says why one skill cannot be given this file or folder, or returns ""."""
    if not path.is_absolute():
        return Message('"{path}" is not a full path.', path=str(path))
    if not on_disk(path):
        return Message("{path} does not exist on this machine.", path=str(path)[:300])
    real = path.resolve()
    if any(real.is_relative_to(home.resolve()) for home in options.hidden):
        return Message("{path} is the console's home folder, or is inside it.", path=str(path))
    if any(each.parent == each or each.parts[1] in _SANDBOX_OWN for each in (path, real)):
        return Message("{path} would replace a part of the sandbox itself.", path=str(path))
    # Whoever can rename a folder above the home can move it out from under its cover.
    if writable and any(home.resolve().is_relative_to(real) for home in options.hidden):
        return Message("{path} holds the console's home folder, so it can only be read.", path=str(path))
    if writable and any(real.is_relative_to(own.resolve()) for own in (*map(Path, _SYSTEM), *_python_folders())):
        return Message("{path} holds programs that the console runs, so it can only be read.", path=str(path))
    return ""


def _hidden_places(hidden: tuple[Path, ...], shown: list[Path]) -> list[Path]:
    """Finds where hidden folders would show through one that is mounted, under whatever name a link gives it."""
    pairs = ((path.resolve(), mount) for path in hidden if path.is_dir() for mount in shown)
    places = {
        mount / real.relative_to(mount.resolve()) for real, mount in pairs if real.is_relative_to(mount.resolve())
    }
    return sorted(places, reverse=True)


@cache
def _base(program: str) -> tuple[str, ...]:
    command = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            command += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            command += ["--ro-bind", str(path), str(path)]
    for path in (Path("/etc", name) for name in _ETC):
        if path.exists():
            command += ["--ro-bind", str(path), str(path)]
    return tuple(command)


@cache
def _python_folders() -> tuple[Path, ...]:
    prefixes = (Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve())
    wanted = {*prefixes, CONSOLE_PACKAGE, *map(Path, libraries())}
    # A virtual environment's python is a chain of links, and each must be there to be followed.
    link = Path(sys.executable)
    while link.is_symlink():
        link = Path(os.path.normpath(link.parent / link.readlink()))
        wanted.add(link.parent.parent if link.parent.parent.resolve() in prefixes else link)
    covered = wanted | set(map(Path, _SYSTEM))
    return tuple(sorted(path for path in wanted if not covered.intersection(path.parents) and str(path) not in _SYSTEM))


@cache
def _try_bubblewrap(program: str | None) -> Isolation:
    if sys.platform != "linux":
        return Isolation(False, Message("bubblewrap runs only on Linux."))
    if program is None:
        return Isolation(False, Message("bubblewrap is not installed. Install the package `bubblewrap` and restart."))
    for limits_scratch in (True, False):
        isolation = Isolation(
            True, Message("{program} is installed and works.", program=program), False, program, limits_scratch
        )
        command = sandbox_command(isolation, WorkerOptions(), CONSOLE_PACKAGE, None, network=False, memory_mb=1)
        try:
            trial = subprocess.run([*command, sys.executable, "-ISc", ""], capture_output=True, timeout=30, env={})
        except (OSError, subprocess.TimeoutExpired) as error:
            return Isolation(False, Message("bubblewrap is installed but does not work here: {error}", error=error))
        if trial.returncode == 0:
            return isolation
    complaint = trial.stderr.decode(errors="replace").strip().rstrip(".")
    if not any(denial in complaint for denial in _DENIALS):
        return Isolation(
            False, Message("bubblewrap is installed but does not work here: {complaint}", complaint=complaint)
        )
    return Isolation(
        False,
        joined(
            Message("bubblewrap is installed but does not work here: {complaint}.", complaint=complaint),
            _remedy(program),
        ),
    )


def _remedy(program: str) -> str:
    with suppress(OSError):
        if APPARMOR_RESTRICTION.read_text().strip() == "1":
            profile = f"abi <abi/4.0>, profile bwrap {Path(program).resolve()} flags=(unconfined) {{ userns, }}"
            return Message(
                "AppArmor restricts user namespaces on this machine, as it does by default from Ubuntu 24.04."
                " As root, put `{profile}` in /etc/apparmor.d/bwrap and run `systemctl reload apparmor`."
                " Then restart the console.",
                profile=profile,
            )
    return Message(
        "It needs user namespaces, which a container or the kernel's settings may deny. Allow them and restart."
    )
