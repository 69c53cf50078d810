"""A notice is stored in the transaction that caused it, and sent from there until it arrives or cannot."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, QuerySet
from django.urls import reverse
from django.utils import timezone, translation

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.access.encryption import Undecryptable
from skillapp.access.policy_store import read_policy, read_proxy
from skillapp.config.message import Message, joined
from skillapp.errors import Conflict, NotFound
from skillapp.execution.network_guard import Barred, Proxy
from skillapp.health.links import public_url
from skillapp.models.alerts import Alert, Channel, Delivery
from skillapp.models.fields import storable
from skillapp.models.polling import Poll
from skillapp.monitoring.alerts.channels import get_channel, target_of
from skillapp.monitoring.alerts.formats import POSTS
from skillapp.monitoring.alerts.notices import Notice, NoticeType, Undelivered
from skillapp.monitoring.alerts.ownership import Owners, Teams, readable_teams
from skillapp.monitoring.alerts.targets import Target
from skillapp.spec.schema.formatting import shortened

RETRY_SECONDS = (10, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
_CLAIM_TIMEOUT = timedelta(minutes=3)
"""If the process dies while it sends, another tries after this long."""
_GAPS = dict.fromkeys(("dingtalk", "wecom"), timedelta(seconds=4))
"""These take 20 messages a minute, and DingTalk bars a robot that sends more for ten minutes."""
_LONGEST_BACKOFF = timedelta(minutes=1)
_CONCURRENCY = 8
_PENDING = Poll(lambda: _pending().values_list("state"))

logger = logging.getLogger(__name__)


def queue(notice: Notice, channel: Channel, alert: Alert | None = None, *, about: list[str] | None = None) -> Delivery:
    """A team's channel gets it only while its alert's skill, or all that it is `about`, belongs to that team."""
    needed = replace(
        notice,
        data=notice.data if channel.kind == Channel.Kind.WEBHOOK else {},
        files=notice.files if channel.kind == Channel.Kind.EMAIL else {},
    )
    content = {"event": notice.event, "title": notice.title, "notice": asdict(needed)}
    return channel.deliveries.create(alert=alert, about=[alert.skill] if alert else about, **content)


def list_deliveries(*, actor: Actor, teams: Teams = None) -> QuerySet[Delivery]:
    """A team's are those to its channels, without what they tell of a skill that it has since handed over."""
    deliveries = Delivery.objects.select_related("channel").defer("notice").order_by("-pk")
    if (shown := readable_teams(actor, teams)) is None:
        return deliveries
    own, owners = deliveries.filter(channel__team__in=shown), Owners()
    return own.exclude(pk__in=[pk for pk, about in own.values_list("pk", "about") if not owners.within(shown, about)])


def stuck_delivery(channel: Channel, deliveries: QuerySet[Delivery]) -> Delivery | None:
    """Returns a notice that waits for another attempt, or else the last one to be tried if it failed."""
    tried = deliveries.filter(channel=channel).exclude(attempts=[])
    delivery = tried.filter(state=Delivery.State.PENDING).first() or tried.first()
    return delivery if delivery and delivery.error else None


def why_withheld(delivery: Delivery) -> str:
    """Says why a failed notice would mislead its receiver by now or is no longer theirs, or else returns ""."""
    alert, failed = delivery.alert, delivery.state == Delivery.State.FAILED
    if failed and _of_another_team(delivery):
        return Message("This notice is withheld, because it tells of what does not belong to the channel's team.")
    if alert is None or alert.ended_at is None or not failed:
        return ""
    if delivery.event == NoticeType.FIRING:
        return Message("This notice is withheld, because its alert has ended.")
    later = Alert.objects.filter(pk__gt=alert.pk, rule=alert.rule_id, skill=alert.skill, rollout_id=alert.rollout_id)
    if alert.rule_id and later.filter(deliveries__channel=delivery.channel_id).exists():
        return Message("This notice is withheld, because the alert has fired again.")
    return ""


def deliver_due() -> None:
    """Sends one notice to each channel, which keeps within every service's limit for a second."""
    if not _PENDING.exists():
        return
    earlier = _pending().filter(channel=OuterRef("channel"), alert=OuterRef("alert"), pk__lt=OuterRef("pk"))
    due = _pending().filter(~Exists(earlier), due_at__lte=timezone.now())
    firsts = dict(due.order_by("-pk").values_list("channel", "pk"))
    claimed = [pk for pk in list(firsts.values())[:_CONCURRENCY] if _claim(pk)]
    deliveries = list(Delivery.objects.filter(pk__in=claimed).select_related("channel"))
    if withheld := [delivery.pk for delivery in deliveries if _of_another_team(delivery)]:
        Delivery.objects.filter(pk__in=withheld).update(state=Delivery.State.FAILED)
    if sendable := [delivery for delivery in deliveries if delivery.pk not in withheld]:
        _attempt(sendable)


def send_test(channel_id: int, *, actor: Actor) -> Delivery:
    """Sends a test notice once, and waits for the answer."""
    authorize(actor, Right.OPERATE, ANYWHERE)
    line = Message("{name} sent this to check the channel. Nothing is wrong.", name=actor.name)
    notice = Notice(NoticeType.TEST, Message("A test notice"), [line], public_url(reverse("alerts")))
    with audited_change(actor, "channel.test", get_channel(channel_id).name) as change:
        channel = get_channel(channel_id)
        authorize(actor, Right.OPERATE, OfTeam(channel.team))
        delivery = queue(notice, channel, about=[])
        _claim(delivery.pk)
        change.after, change.team = {"delivery": delivery.pk}, channel.team
    _attempt([delivery])
    return delivery


def retry_delivery(id: int, *, actor: Actor) -> Delivery:
    """Sends a failed notice again at once, and waits for the answer."""
    authorize(actor, Right.OPERATE, ANYWHERE)
    delivery = Delivery.objects.select_related("channel").filter(pk=id).first()
    if delivery is None:
        raise NotFound(Message("There is no delivery {id}.", id=id))
    authorize(actor, Right.OPERATE, OfTeam(delivery.channel.team))
    with audited_change(actor, "delivery.retry", delivery.channel.name) as change:
        if withheld := why_withheld(delivery):
            raise Conflict(withheld)
        failed = Delivery.objects.filter(pk=id, state=Delivery.State.FAILED)
        if not failed.update(state=Delivery.State.PENDING, due_at=timezone.now() + _CLAIM_TIMEOUT):
            sent = delivery.state == Delivery.State.SENT
            message = Message("Delivery {id} is sent.", id=id) if sent else Message("Delivery {id} is pending.", id=id)
            raise Conflict(message, hint=Message("Only one that failed can be tried again."))
        change.after, change.team = {"delivery": id}, delivery.channel.team
    _attempt([delivery])
    return delivery


def _of_another_team(delivery: Delivery) -> bool:
    """A skill, a source or the channel itself may have changed hands since the notice was queued."""
    team = delivery.channel.team
    return bool(team) and not Owners().within([team], delivery.about)


def _pending() -> QuerySet[Delivery]:
    return Delivery.objects.filter(state=Delivery.State.PENDING)


def _claim(pk: int) -> bool:
    now = timezone.now()
    return bool(_pending().filter(pk=pk, due_at__lte=now).update(due_at=now + _CLAIM_TIMEOUT))


def _attempt(deliveries: Sequence[Delivery]) -> None:
    allowed_hosts, proxy = read_policy().allowed_hosts, read_proxy()
    with ThreadPoolExecutor(len(deliveries), thread_name_prefix="notice") as threads:
        failures = threads.map(lambda delivery: _failure_of(delivery, allowed_hosts, proxy), deliveries)
        for delivery, failure in zip(deliveries, failures, strict=True):
            _record(delivery, failure)


def _failure_of(delivery: Delivery, allowed_hosts: Sequence[str], proxy: Proxy | None) -> Undelivered | None:
    try:
        target = target_of(delivery.channel)
    except Undecryptable as error:
        return Undelivered(joined(error.message, Message("Enter the channel's address and secret again.")), final=True)
    try:
        _send(delivery, target, allowed_hosts, proxy)
    except Barred as error:
        return Undelivered(error.args[0], final=True)
    except Undelivered as error:
        return Undelivered(_redacted(error.reason, target), final=error.final, retry_after=error.retry_after)
    except Exception:
        # Without a record of the attempt it would be made again for ever, and hold up the others each time.
        logger.exception("A notice to the channel %s could not be sent.", delivery.channel.name)
        return Undelivered(Message("The console failed to send it. The server's log says why."))
    return None


def _redacted(reason: str, target: Target) -> str:
    """Returns the reason as one short line with no credentials. A receiver's own words are a message's `detail`."""
    text = shortened(storable(" ".join(target.redact(reason).split())), 300)
    if isinstance(reason, Message) and "detail" in reason.parameters:
        start = reason.removesuffix(reason.parameters["detail"])
        reason = Message(*reason.forms, **reason.parameters | {"detail": text.removeprefix(start)})
    return reason if reason == text else text


def _send(delivery: Delivery, target: Target, allowed_hosts: Sequence[str], proxy: Proxy | None) -> None:
    # Here, so that a server that sends no notice does not load httpx2.
    from skillapp.monitoring.alerts.email import as_mail, send_mail
    from skillapp.monitoring.alerts.webhooks import send_post

    kind, message = delivery.channel.kind, (Notice(**delivery.notice), target, delivery.message_id, time.time())
    with translation.override(delivery.channel.language):
        if kind == Channel.Kind.EMAIL:
            send_mail(as_mail(*message), target, allowed_hosts)
        else:
            send_post(kind, POSTS[kind](*message), allowed_hosts, proxy)


def _record(delivery: Delivery, failure: Undelivered | None) -> None:
    now, waits = timezone.now(), RETRY_SECONDS[len(delivery.attempts) :]
    delivery.attempts.append({"at": now.timestamp(), "error": failure.reason if failure else ""})
    if failure is None:
        delivery.state = Delivery.State.SENT
    elif failure.final or not waits or delivery.event == NoticeType.TEST:
        delivery.state = Delivery.State.FAILED
    else:
        delivery.state = Delivery.State.PENDING
        delivery.due_at = now + timedelta(seconds=max(waits[0], min(failure.retry_after, 3600)))
    Delivery.objects.filter(pk=delivery.pk).update(
        state=delivery.state, due_at=delivery.due_at, attempts=delivery.attempts
    )
    if backoff := _backoff(delivery, now):
        _pending().filter(channel=delivery.channel, due_at__lt=now + backoff).update(due_at=now + backoff)


def _backoff(delivery: Delivery, now: datetime) -> timedelta:
    """A channel that is down would otherwise hold up every round with another of its notices."""
    if delivery.state == Delivery.State.PENDING:
        return min(delivery.due_at - now, _LONGEST_BACKOFF)
    return _GAPS.get(delivery.channel.kind, timedelta())
