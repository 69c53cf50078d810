from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.api.paging import Page, Paging
from skillapp.calllog.storage import fitted
from skillapp.config.languages import Language
from skillapp.models.alerts import AlertRule, Channel, Delivery, Silence
from skillapp.monitoring.alerts import channels, deliveries, evaluation, rules, silences
from skillapp.monitoring.alerts.conditions import Measure
from skillapp.monitoring.alerts.ownership import teams_named
from skillapp.monitoring.alerts.targets import Line, Target

router = Router(tags=["Alerts"])

VIEWER, OPERATOR = ApiKey(Right.VIEW, anywhere=True), ApiKey(Right.OPERATE, anywhere=True)


class TeamListing(Paging):
    team: str = ""


class AlertListing(TeamListing):
    firing: bool | None = None
    skill: str = ""


class DeliveryListing(TeamListing):
    state: Delivery.State | None = None


class ShownAlert(BaseModel):
    id: int
    rule: int | None
    rule_name: str
    measure: Measure
    skill: str
    state: Literal["firing", "recovered", "ended"] = Field(description="`ended`: without a recovery being seen.")
    evidence: str
    ending: str
    fired_at: datetime
    ended_at: datetime | None


class RuleChange(rules.RuleTerms):
    """What is left out stays as it is."""

    measure: Measure | None = None  # type: ignore[assignment]


class ShownRule(rules.RuleTerms):
    id: int
    built_in: bool


class ChannelChange(Target):
    """What is left out stays as it is."""

    name: Line = ""
    alerts: bool = True
    weekly_review: bool = False
    language: Language = Language.ENGLISH
    team: Line = ""


class ShownChannel(BaseModel):
    id: int
    name: str
    kind: Channel.Kind
    destination: str = Field(description="The host, or the recipients.")
    alerts: bool
    weekly_review: bool
    language: Language
    team: str


class NewChannel(ShownChannel):
    secret: str = Field(description="The signing secret that was made for a webhook. It is not shown again.")


class ShownSilence(BaseModel):
    id: int
    skill: str
    team: str
    rule: int | None
    until: datetime
    reason: str
    by: str


class DeliveryAttempt(BaseModel):
    at: datetime
    error: str


class ShownDelivery(BaseModel):
    id: int
    message_id: str
    channel: int
    alert: int | None
    event: str
    title: str
    state: Delivery.State
    created_at: datetime
    attempts: list[DeliveryAttempt]


@router.get("/alerts", auth=VIEWER, response=Page[ShownAlert])
def list_alerts(request: ApiRequest, listing: Query[AlertListing]) -> dict[str, Any]:
    """Newest first, as are the other lists here."""
    alerts = evaluation.list_alerts(actor=request.auth, teams=teams_named(listing.team))
    if listing.firing is not None:
        alerts = alerts.filter(ended_at__isnull=listing.firing)
    return _page(
        listing, alerts.filter(skill=fitted(listing.skill)) if listing.skill else alerts, evaluation.alert_data
    )


@router.get("/alerts/rules", auth=VIEWER, response=Page[ShownRule])
def list_rules(request: ApiRequest, paging: Query[TeamListing]) -> dict[str, Any]:
    return _page(paging, rules.list_rules(actor=request.auth, teams=teams_named(paging.team)), _shown_rule)


@router.post("/alerts/rules", auth=OPERATOR, response=ShownRule)
def create_rule(request: ApiRequest, body: rules.RuleTerms) -> dict[str, Any]:
    return _shown_rule(rules.create_rule(body.model_dump(), actor=request.auth))


@router.patch("/alerts/rules/{int:id}", auth=OPERATOR, response=ShownRule)
def change_rule(request: ApiRequest, id: int, body: RuleChange) -> dict[str, Any]:
    return _shown_rule(rules.change_rule(id, body.model_dump(exclude_unset=True), actor=request.auth))


@router.delete("/alerts/rules/{int:id}", auth=OPERATOR, response={204: None})
def delete_rule(request: ApiRequest, id: int) -> HttpResponse:
    rules.delete_rule(id, actor=request.auth)
    return HttpResponse(status=204)


@router.get("/alerts/silences", auth=VIEWER, response=Page[ShownSilence])
def list_silences(request: ApiRequest, paging: Query[TeamListing]) -> dict[str, Any]:
    return _page(paging, silences.list_silences(actor=request.auth, teams=teams_named(paging.team)), _shown_silence)


@router.post("/alerts/silences", auth=OPERATOR, response=ShownSilence)
def create_silence(request: ApiRequest, body: silences.SilenceTerms) -> dict[str, Any]:
    return _shown_silence(silences.create_silence(body.model_dump(), actor=request.auth))


@router.delete("/alerts/silences/{int:id}", auth=OPERATOR, response={204: None})
def end_silence(request: ApiRequest, id: int) -> HttpResponse:
    silences.end_silence(id, actor=request.auth)
    return HttpResponse(status=204)


@router.get("/alerts/channels", auth=VIEWER, response=Page[ShownChannel])
def list_channels(request: ApiRequest, paging: Query[TeamListing]) -> dict[str, Any]:
    return _page(paging, channels.list_channels(actor=request.auth, teams=teams_named(paging.team)), _shown_channel)


@router.post("/alerts/channels", auth=OPERATOR, response=NewChannel)
def create_channel(request: ApiRequest, body: channels.ChannelTerms) -> dict[str, Any]:
    """A shared channel takes an admin, also to change or delete. A team's takes an operator of that team."""
    channel, secret = channels.create_channel(body.model_dump(), actor=request.auth)
    return _shown_channel(channel) | {"secret": secret}


@router.patch("/alerts/channels/{int:id}", auth=OPERATOR, response=ShownChannel)
def change_channel(request: ApiRequest, id: int, body: ChannelChange) -> dict[str, Any]:
    return _shown_channel(channels.change_channel(id, body.model_dump(exclude_unset=True), actor=request.auth))


@router.delete("/alerts/channels/{int:id}", auth=OPERATOR, response={204: None})
def delete_channel(request: ApiRequest, id: int) -> HttpResponse:
    channels.delete_channel(id, actor=request.auth)
    return HttpResponse(status=204)


@router.post("/alerts/channels/{int:id}/test", auth=OPERATOR, response=ShownDelivery)
def send_test_notice(request: ApiRequest, id: int) -> dict[str, Any]:
    """Waits for the receiver. `state` says whether it took the notice."""
    return shown_delivery(deliveries.send_test(id, actor=request.auth))


@router.get("/alerts/deliveries", auth=VIEWER, response=Page[ShownDelivery])
def list_deliveries(request: ApiRequest, listing: Query[DeliveryListing]) -> dict[str, Any]:
    found = deliveries.list_deliveries(actor=request.auth, teams=teams_named(listing.team))
    return _page(listing, found.filter(state=listing.state) if listing.state else found, shown_delivery)


@router.post("/alerts/deliveries/{int:id}/retry", auth=OPERATOR, response=ShownDelivery)
def retry_delivery(request: ApiRequest, id: int) -> dict[str, Any]:
    return shown_delivery(deliveries.retry_delivery(id, actor=request.auth))


def shown_delivery(delivery: Delivery) -> dict[str, Any]:
    return vars(delivery) | {"channel": delivery.channel_id, "alert": delivery.alert_id}


def _shown_rule(rule: AlertRule) -> dict[str, Any]:
    return rules.terms_of(rule) | {"id": rule.pk, "built_in": rule.built_in}


def _shown_silence(silence: Silence) -> dict[str, Any]:
    return vars(silence) | {"rule": silence.rule_id}


def _shown_channel(channel: Channel) -> dict[str, Any]:
    return {name: getattr(channel, name) for name in ShownChannel.model_fields}


def _page(paging: Paging, rows: QuerySet[Any], show: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
    if (after := paging.after(int)) is not None:
        rows = rows.filter(pk__lt=after)
    return paging.page(rows.order_by("-pk")[: paging.limit + 1], lambda row: row.pk, show)
