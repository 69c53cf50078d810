"""`publish --rollout`: releases what was published, and follows each version until it is decided."""

import hashlib
import shlex
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from time import monotonic, sleep
from typing import Any

from skillapp.cli.output import stderr
from skillapp.cli.publishing import print_line
from skillapp.cli.release_clients import Releases
from skillapp.cli.releases import POLL_SECONDS, tell_events, warn_of_other_settings, went_well
from skillapp.cli.remote import through_outage
from skillapp.errors import Refusal, Unavailable
from skillapp.publishing.release_status import ReleaseStatus
from skillapp.publishing.report import Report
from skillapp.spec.versions import SHORT_DIGEST

_WITHDRAWN = {"aborted", "rolled_back", "declined", "replaced"}
_FAILED = _WITHDRAWN | {"held", "worse", "refused", "blocked"}
_UNDECIDED = {"releasing", "waiting"}
# Another job, or this one before its reply was lost, is taking the same step.
_OVERTAKEN = {"GATES_RUNNING"}


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    UNDECIDED = 3


@dataclass(frozen=True)
class Request:
    settings: dict[str, Any]
    reason: str
    override_gates: bool
    wait: bool
    timeout: float | None
    fail_on_hold: bool


@dataclass
class Followed:
    skill: str
    version: str
    result: str = "waiting"
    message: str = ""
    advice: list[str] = field(default_factory=list)
    """Each has a line of its own, so that a command can be copied."""
    status: ReleaseStatus | None = None
    events_told: int = 0
    said: set[str] = field(default_factory=set)

    def as_json(self) -> dict[str, Any]:
        rollout = self.status and self.status.rollout
        message = "\n".join([self.message, *self.advice])
        shown = {"skill": self.skill, "version": self.version, "result": self.result, "message": message}
        return shown | {"rollout": rollout.model_dump(mode="json") if rollout else None}


class Follower:
    def __init__(self, report: Report, releases: Releases, request: Request) -> None:
        self._releases, self._request = releases, request
        self._deadline = None if request.timeout is None else monotonic() + request.timeout
        # Skills that are published together work together, so an end user must not meet a mix of old and new.
        digests = sorted(skill.content_digest for skill in report.skills)
        self._salt = hashlib.sha256("".join(digests).encode()).hexdigest()[:16]
        self.followed = [
            Followed(skill.name, skill.version, "stable" if skill.stable else "waiting")
            for skill in report.skills
            if skill.version and not skill.errors
        ]

    def run(self) -> Exit:
        try:
            self._follow()
        except Unavailable as error:
            stderr.print(f"{error.message} What was started goes on. Run this command again to follow it.")
            return self._exit(Exit.UNDECIDED)
        return self._exit(Exit.UNDECIDED if self._request.wait else Exit.DONE)

    def print_results(self) -> None:
        for each in self.followed:
            style = "error" if each.result in _FAILED else "warning" if self._is_open(each) else "published"
            line = f"{each.result.replace('_', ' '):<9} {each.skill} {each.version}"
            print_line(f"{line}: {each.message}" if each.message else line, style)
            for advice in each.advice:
                print_line(f"  {advice}")

    def _follow(self) -> None:
        while True:
            for each in filter(self._is_open, self.followed):
                self._advance(each)
            if not (self._request.wait and any(map(self._is_open, self.followed))):
                return
            if self._deadline is not None and monotonic() >= self._deadline:
                stderr.print(f"Still undecided after {self._request.timeout:g} seconds. What was started goes on.")
                return
            sleep(POLL_SECONDS)

    def _is_open(self, each: Followed) -> bool:
        return each.result in _UNDECIDED or (each.result == "held" and not self._request.fail_on_hold)

    def _exit(self, undecided: Exit) -> Exit:
        results = {each.result for each in self.followed}
        return Exit.FAILED if results & _FAILED else undecided if results & _UNDECIDED else Exit.DONE

    def _advance(self, each: Followed) -> None:
        request, first = self._request, each.status is None
        terms = {"reason": request.reason, "override_gates": request.override_gates, "salt": self._salt}
        if each.status is None or each.status.waits_for == "request":
            ask = partial(self._releases.release, each.skill, each.version, request.settings, **terms)
        else:
            ask = partial(self._releases.status, each.skill, each.version)
        try:
            each.status = status = through_outage(ask, self._deadline)
        except Unavailable:
            raise
        except Refusal as refusal:
            may_pass = request.wait and refusal.code in _OVERTAKEN
            each.result, each.message = "waiting" if may_pass else "refused", refusal.text
            return
        for warning in status.warnings:
            stderr.print(f"warning: {each.skill}: {warning}", style="yellow")
        if first and status.state == "canary" and status.rollout:
            warn_of_other_settings(status.rollout, request.settings)
        each.result, each.message = self._result(status)
        each.advice = self._way_back(status) if each.result in _WITHDRAWN else []
        if first and status.rollout and status.rollout.state != "running":
            each.events_told = len(status.rollout.timeline)
        if request.wait:
            self._tell(each, status)

    def _result(self, status: ReleaseStatus) -> tuple[str, str]:
        release = status.rollout
        if status.state == "stable":
            return ("promoted", release.end_reason) if release and release.state == "promoted" else ("stable", "")
        if status.state == "canary" and release:
            if release.held:
                return "held", f"{release.pause_reason} {self._link(status)}"
            decided = went_well(release)
            return "releasing" if decided is None else "healthy" if decided else "worse", release.verdict.reason
        if status.waits_for == "second_person":
            command = self._command(status, gradual=status.gradual)
            return "waiting", f"{status.message} They go to {self._link(status)}, or run: {command}"
        if status.waits_for == "other_release" and not self._request.wait:
            return "blocked", "Another version is being released. Run this again later, or add --wait."
        return status.state, self._why_withdrawn(status) if status.state in _WITHDRAWN else status.message

    def _why_withdrawn(self, status: ReleaseStatus) -> str:
        if not (status.rollout and status.rollout.state == "aborted"):
            return status.message
        ending = f"{status.rollout.end_reason} {self._link(status)}"
        return ending if status.state == "aborted" else f"{status.message} Its last release was aborted. {ending}"

    def _way_back(self, status: ReleaseStatus) -> list[str]:
        """The console cannot tell a `git revert` from an old job, so a person decides."""
        was_aborted = status.rollout is not None and status.rollout.state == "aborted"
        reason = " --reason WHY" if status.state != "replaced" or was_aborted else ""
        start, activate = (self._command(status, gradual=gradual) + reason for gradual in (True, False))
        ways = [f"  {start}", "or, to give them every call at once:"] if status.gradual else []
        return ["If these files are meant to serve, as after a git revert, an operator runs:", *ways, f"  {activate}"]

    def _command(self, status: ReleaseStatus, *, gradual: bool) -> str:
        version = f"{status.skill} {status.content_digest[:SHORT_DIGEST]}"
        words = f"rollout start {version}{_options(self._request.settings)}" if gradual else f"activate {version}"
        return f"skill-console {words}{self._releases.console.options}"

    def _link(self, status: ReleaseStatus) -> str:
        return self._releases.console.url + status.page

    def _tell(self, each: Followed, status: ReleaseStatus) -> None:
        if status.waits_for not in (None, "request") and each.message not in each.said:
            each.said.add(each.message)
            stderr.print(f"{each.skill} {each.version}: {each.message}")
        if status.rollout:
            tell_events(status.rollout.timeline[each.events_told :], f"{each.skill}: ")
            each.events_told = len(status.rollout.timeline)


def _options(settings: dict[str, Any]) -> str:
    """Writes a release's settings as the options of `rollout start`."""
    words = []
    for name, value in settings.items():
        option = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{option}" if value else "--manual" if name == "auto" else f"--no-{option}")
        elif name == "steps":
            words += ["--steps", ",".join(f"{step:g}" for step in value)]
        elif isinstance(value, list):
            words += [word for item in value for word in (f"--{option.removesuffix('s')}", item)]
        else:
            words += [f"--{option}", f"{value:.10g}"]
    return "".join(f" {shlex.quote(word)}" for word in words)
