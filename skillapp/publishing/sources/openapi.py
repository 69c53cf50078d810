"""OpenAPI documents as sources."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from skillapp.access.policy_store import read_policy, read_proxy
from skillapp.access.secrets import missing_secrets, read_secrets, secret_trouble
from skillapp.calllog.masking import mask
from skillapp.config.limits import Limits
from skillapp.config.message import Message, comma_list, joined
from skillapp.errors import Refusal
from skillapp.kinds.http.kind import HttpKind
from skillapp.kinds.http.openapi.definitions import Written, hosts_of, select, unknown_selection, write_definitions
from skillapp.kinds.http.openapi.document import read_openapi
from skillapp.kinds.http.openapi.operations import list_operations
from skillapp.kinds.http.openapi.source import OpenApiSource
from skillapp.kinds.mcp.tools import DEFINITION
from skillapp.models.access import Secret
from skillapp.models.catalog import Skill
from skillapp.models.teams import SkillTeam
from skillapp.publishing.sources.base import Definition, Offer, SourceType
from skillapp.spec.diagnostics import Problem, Unloadable, has_errors
from skillapp.spec.model import SkillSpec

_MOST_PROBLEMS = 100
"""Of those with paths. Errors come first, and every selected operation has its own besides."""


@dataclass(frozen=True)
class _DocumentOffer(Offer):
    unknown_selection: Refusal | None = None
    """An import is refused for a tag or an operation that the document lacks. A refresh finds it gone."""


class OpenApi(SourceType[OpenApiSource]):
    name = scheme = "openapi"
    label = Message("OpenAPI document")
    icon = "globe"
    kind = HttpKind.name
    terms = OpenApiSource

    def address(self, terms: OpenApiSource) -> str:
        return terms.base_url or terms.url or terms.file

    def secrets(self, terms: OpenApiSource) -> list[str]:
        return terms.secrets

    def check(self, terms: OpenApiSource) -> None:
        terms.require_usable()

    def read(self, terms: OpenApiSource, team: str) -> Offer:
        return read_offer(terms, team=team)

    def check_offer(self, terms: OpenApiSource, offer: Offer) -> None:
        if isinstance(offer, _DocumentOffer) and offer.unknown_selection:
            raise offer.unknown_selection

    def tool_of(self, spec: SkillSpec) -> str:
        return str(spec.extra.get("operation", ""))

    def selecting(self, terms: OpenApiSource, tools: list[str]) -> OpenApiSource:
        return terms.model_copy(update={"tags": [], "operations": tools})

    def why_not_refreshed(self, terms: OpenApiSource) -> str:
        if terms.url:
            return ""
        return Message("{name} was imported from a file. To update it, import the file again.", name=terms.name)


def read_offer(source: OpenApiSource, content: bytes | None = None, *, team: str = "") -> Offer:
    """Without `content`, it is fetched."""
    try:
        content, fetched_from = _fetch(source, team) if content is None else (content, source.url)
        document = read_openapi(content, source.document_name, Limits.from_environment())
    except Unloadable as error:
        raise Refusal(joined(*(each.message for each in error.problems)), code="UNREADABLE_DOCUMENT") from None
    operations, problems = list_operations(document, f"{source.name}_")
    if not operations:
        reason = Message("{document} has no operation under `paths`.", document=source.document_name)
        raise Refusal(reason, code="NO_SKILLS", hint=joined(*(problem.message for problem in problems[:1])))
    written = write_definitions(document, select(operations, source), source, fetched_from)
    secrets = {name: purpose for each in written.values() for name, purpose in each.secrets.items()}
    listed = sorted(problems, key=lambda problem: problem.level)[:_MOST_PROBLEMS]
    new_hosts = _secrets_for_new_hosts(written, source, team)
    return _DocumentOffer(
        {
            name: Definition(
                operations[name].address, {DEFINITION: each.content}, each.problems + new_hosts.get(name, [])
            )
            for name, each in written.items()
        },
        {each.address for each in operations.values()},
        [*document.warnings, *listed, *(_to_set(name, secrets[name], team) for name in missing_secrets(secrets, team))],
        complete=not has_errors(problems),
        held=new_hosts.keys(),
        secrets=secrets.keys(),
        unknown_selection=unknown_selection(operations, source),
    )


def _secrets_for_new_hosts(
    written: Mapping[str, Written], source: OpenApiSource, team: str
) -> dict[str, list[Problem]]:
    """A document chooses its servers and its secrets' names, so it could ask for a secret that is another service's."""
    if not (source.secrets or any(each.secrets for each in written.values())):
        return {}
    hosts, label = defaultdict[str, set[str]](set), f"{OpenApi.scheme}:{source.name}"
    teams, own = dict(SkillTeam.objects.values_list("skill", "team")), set(Secret.objects.values_list("team", "name"))
    serving = Skill.objects.exclude(stable=None).values_list("name", "source", "stable__spec_json")
    for skill, origin, spec in serving.iterator():
        for secret in spec.get("secrets", ()):
            pair = {team, teams.get(skill, "")}
            if len(pair) > 1 and any((each, secret) in own for each in pair if each):
                continue  # the name stands for another secret there
            # Whoever names a secret in a header has chosen to share it with this source.
            if origin == label or secret not in source.secrets:
                hosts[secret] |= hosts_of(spec.get("http"))
    warnings: dict[str, list[Problem]] = {}
    for name, each in written.items():
        for secret in sorted(hosts.keys() & {*each.secrets, *source.secrets}):
            if new := sorted(each.hosts - hosts[secret]):
                reason = Message(
                    "The secret {secret} is in use, and this would be the first to send it to {hosts}.",
                    secret=secret,
                    hosts=comma_list(new),
                )
                fix = Message("If that host may have it, activate the version. If not, import under another name.")
                warnings[name] = [Problem("warning", reason, fix=fix)]
    return warnings


def _to_set(name: str, purpose: str, team: str) -> Problem:
    arguments = f"{name} --team {team}" if team else name
    fix = Message("Set it on the Secrets page, or with: skill-console secret set {name}", name=arguments)
    return Problem("warning", joined(Message("The secret {name} is not set.", name=name), purpose), fix=fix)


def _fetch(source: OpenApiSource, team: str) -> tuple[bytes, str]:
    from skillapp.kinds.http.openapi.fetching import fetch_document

    if trouble := secret_trouble(source.secrets, team):
        raise Refusal(Message("The import needs {what}.", what=trouble.what), hint=trouble.fix)
    secrets = read_secrets(source.secrets, team)
    try:
        return fetch_document(source, secrets, read_policy().allowed_hosts, read_proxy())
    except Refusal as refusal:
        if (masked := mask(refusal.message, secrets.values())) == refusal.message:
            raise
        raise Refusal(masked, code=refusal.code, hint=refusal.hint) from None
