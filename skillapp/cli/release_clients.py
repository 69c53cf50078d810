"""What commands ask of releases, in the home folder or at `--url`."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from skillapp.access.actor import Actor
from skillapp.cli.remote import Console, route
from skillapp.publishing.release_status import ReleaseStatus
from skillapp.releases.report_schema import RolloutDetail, RolloutReport

_POLL_TIMEOUT = 60


class Releases:
    def __init__(self, console: Console) -> None:
        self.console = console

    def start(self, skill: str, version: str, settings: dict[str, Any], **terms: Any) -> RolloutDetail:
        def here(actor: Actor) -> Any:
            from skillapp.releases.rollouts import start_rollout

            return start_rollout(skill, version, settings, actor=actor, **terms)

        return self._rollout(here, "POST", _route(skill), json={"version": version} | settings | terms)

    def change(self, skill: str, settings: dict[str, Any], reason: str) -> RolloutDetail:
        def here(actor: Actor) -> Any:
            from skillapp.releases.rollouts import change_rollout

            return change_rollout(skill, settings, actor=actor, reason=reason)

        return self._rollout(here, "PATCH", _route(skill), json=settings | {"reason": reason})

    def order(self, skill: str, action: str, reason: str) -> RolloutDetail:
        def here(actor: Actor) -> Any:
            from skillapp.releases.rollouts import ACTIONS

            return ACTIONS[action](skill, actor=actor, reason=reason)

        return self._rollout(here, "POST", _route(skill, action), json={"reason": reason})

    def conclude(self, skill: str, version: str, reason: str, *, promote: bool) -> RolloutDetail:
        def here(actor: Actor) -> Any:
            from skillapp.releases.rollouts import conclude_rollout

            return conclude_rollout(skill, version, promote=promote, actor=actor, reason=reason, repeatable=True)

        body = {"version": version, "reason": reason, "repeatable": True}
        return self._rollout(here, "POST", _route(skill, "promote" if promote else "abort"), json=body)

    def latest(self, skill: str) -> RolloutDetail:
        def here(actor: Actor) -> Any:
            from skillapp.releases.queries import latest_rollout

            return latest_rollout(skill)

        return self._rollout(here, "GET", _route(skill))

    def read(self, id: int) -> RolloutDetail:
        def here(actor: Actor) -> Any:
            from skillapp.releases.queries import get_rollout

            return get_rollout(id)

        return self._rollout(here, "GET", route("rollouts", id), timeout=_POLL_TIMEOUT)

    def newest(self, limit: int) -> list[RolloutReport]:
        def here(actor: Actor) -> Any:
            from skillapp.releases.queries import rollouts
            from skillapp.releases.report import report

            return {"items": [report(rollout) for rollout in rollouts()[:limit]]}

        page = self.console.perform(here, "GET", "/rollouts", expect="items", params={"limit": limit})
        return [RolloutReport.model_validate(item) for item in page["items"]]

    def release(self, skill: str, version: str, settings: dict[str, Any], **terms: Any) -> ReleaseStatus:
        def here(actor: Actor) -> Any:
            from skillapp.publishing.releasing import release_version
            from skillapp.runtime.current import running_in_background

            with ExitStack() as stack:
                return release_version(
                    skill,
                    version,
                    settings,
                    actor=actor,
                    host=lambda: stack.enter_context(running_in_background()),
                    **terms,
                )

        return self._status(here, "POST", skill, version, json=settings | terms)

    def status(self, skill: str, version: str) -> ReleaseStatus:
        def here(actor: Actor) -> Any:
            from skillapp.publishing.releasing import release_status

            return release_status(skill, version, actor=actor)

        return self._status(here, "GET", skill, version, timeout=_POLL_TIMEOUT)

    def _rollout(self, here: Callable[[Actor], Any], method: str, path: str, **request: Any) -> RolloutDetail:
        def in_detail(actor: Actor) -> RolloutDetail:
            from skillapp.releases.report import detail

            return detail(here(actor))

        return RolloutDetail.model_validate(self.console.perform(in_detail, method, path, expect="verdict", **request))

    def _status(
        self, here: Callable[[Actor], Any], method: str, skill: str, version: str, **request: Any
    ) -> ReleaseStatus:
        path = route("skills", skill, "versions", version, "release")
        return ReleaseStatus.model_validate(self.console.perform(here, method, path, expect="waits_for", **request))


def _route(skill: str, *more: str) -> str:
    return route("skills", skill, "rollout", *more)
