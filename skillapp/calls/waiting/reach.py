"""Tells from the snapshot alone whether a workflow has a step that may wait for approval."""

import weakref

from skillapp.catalog.snapshot import ServedVersion, Snapshot
from skillapp.spec.workflow.definition import steps_of

_KNOWN: weakref.WeakKeyDictionary[Snapshot, dict[ServedVersion, bool]] = weakref.WeakKeyDictionary()


def may_wait(snapshot: Snapshot, workflow: ServedVersion) -> bool:
    known = _KNOWN.setdefault(snapshot, {})
    if workflow not in known:
        known[workflow] = _reaches_a_rule(snapshot, workflow, {workflow})
    return known[workflow]


def _reaches_a_rule(snapshot: Snapshot, workflow: ServedVersion, seen: set[ServedVersion]) -> bool:
    for step in steps_of(workflow.spec):
        if (skill := snapshot.skills.get(step.skill)) is None:
            continue
        serving = [version for version in (skill.stable, skill.canary and skill.canary.version) if version]
        if step.version and all(version.number != step.version for version in serving):
            return True  # the snapshot does not hold that version, which may have a rule
        for version in set(serving) - seen:
            seen.add(version)
            if version.spec.approval or (version.spec.workflow and _reaches_a_rule(snapshot, version, seen)):
                return True
    return False
