"""What a person should know before a version takes every call."""

from collections.abc import Iterator

from django.utils.translation import gettext as _

from skillapp.catalog.dependents import version_warnings
from skillapp.catalog.lifecycle import why_declined
from skillapp.catalog.required_gates import REPLAY
from skillapp.config.message import translated
from skillapp.gates.report import Report
from skillapp.gates.stored import stored_reports
from skillapp.models.catalog import Version
from skillapp.web.ui.formatting import name_list

_FAILURES_NAMED = 3


def activation_warnings(version: Version) -> list[str]:
    """The callers and workflows that it breaks, the checks that it failed, and the secrets that it gets."""
    warnings = [*version_warnings(version.skill.name, version.number), *_failures(version)]
    return [*warnings, secrets_warning(version)] if version.spec.needs_approval else warnings


def turned_down_warning(version: Version) -> str:
    if version.declined_by:
        return why_declined(version)
    return _("It was rolled back before.") if version.rolled_back else ""


def secrets_warning(version: Version) -> str:
    entry = version.spec.entry
    grants = [
        (_("It will be able to read these secrets: %(names)s."), version.spec.secrets),
        (_("It will be able to read these folders: %(names)s."), entry.read if entry else ()),
        (_("It will be able to change these folders: %(names)s."), entry.write if entry else ()),
    ]
    return " ".join(sentence % {"names": name_list(names)} for sentence, names in grants if names)


def _failures(version: Version) -> Iterator[str]:
    for gate, stored in stored_reports(version).items():
        results = Report.model_validate(stored.report).results
        if failed := list(dict.fromkeys(result.name for result in results if result.status == "failed")):
            names = name_list([*map(translated, failed[:_FAILURES_NAMED])] + ["…"] * (len(failed) > _FAILURES_NAMED))
            if gate == "errors":
                yield _("It failed its cases: %(names)s.") % {"names": names}
            elif gate != REPLAY:
                yield _("It failed the %(gate)s gate: %(names)s.") % {"gate": gate, "names": names}
    if version.gate_reports.filter(gate=REPLAY, passed=False).exists():
        yield _("It failed the replay of logged calls.")
