"""The `policy` section."""

from collections.abc import Callable
from functools import partial
from typing import Any

from skillapp.access.policy import Policy
from skillapp.access.policy_store import read_policy
from skillapp.config.message import Message
from skillapp.config.shares import as_percent
from skillapp.errors import Forbidden, Refusal
from skillapp.models.catalog import Skill
from skillapp.operations.configuration.reconciliation import Missing, Reconciliation, require_secrets, written
from skillapp.operations.configuration.report import difference
from skillapp.publishing.policy import set_policy, tidy_policy


def export_policy() -> dict[str, Any]:
    values = written(read_policy())
    if "replay_max_changed" in values:
        values["replay_max_changed"] = as_percent(values["replay_max_changed"])
    return values


def apply_policy(work: Reconciliation) -> None:
    """It comes first, so that the file's other changes are held to it."""
    if not work.team:
        _apply(work, lambda name, value: not _comes_last(name, value))
    elif work.configuration.has("policy") and not work.configuration.team:
        work.left_out.append("policy")
    elif work.configuration.has("policy"):
        work.refuse("policy", Forbidden(Message("The policy is the whole console's, and not in a team's part.")))


def finish_policy(work: Reconciliation) -> None:
    if not work.team:
        _apply(work, _comes_last)


def _comes_last(name: str, value: Any) -> bool:
    """The catch-all may be a skill that the file imports. A file that ends the second person is still held to it."""
    return name == "catch_all" or (name == "second_person" and not value)


def _apply(work: Reconciliation, is_due: Callable[[str, Any], bool]) -> None:
    if not work.configuration.has("policy"):
        return
    present = read_policy().model_dump(mode="json")
    # A file that says nothing of the samples does not bring them back.
    unstated = {"samples_removed"} - work.configuration.policy.model_fields_set
    for name, value in work.configuration.policy.model_dump(mode="json", exclude=unstated).items():
        if value == present[name] or not is_due(name, value):
            continue
        what = partial(difference, "policy", "policy", {name: present[name]})
        # Only an admin may learn whether a secret is set.
        unchecked = work.only_reads and name == "proxy" and Policy(proxy=value.strip()).proxy_secrets
        try:
            tidy = {name: value.strip()} if unchecked else _checked(name, value)
        except Refusal as refusal:
            # A proxy's address is not repeated, since one that is refused may hold a password.
            work.refuse(f"policy.{name}", refusal, what({name: value}) if isinstance(refusal, Missing) else None)
            continue
        if tidy[name] != present[name]:
            work.change(f"policy.{name}", what(tidy), partial(set_policy, **work.by, **tidy))


def _checked(name: str, value: Any) -> dict[str, Any]:
    if name == "proxy":
        require_secrets(Policy(proxy=value.strip()).proxy_secrets, "")
    if name == "catch_all" and value and not Skill.objects.filter(name=value).exists():
        raise Missing(Message("{name} is not published.", name=value[:100]))
    return tidy_policy({name: value})
