import secrets

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from skillapp.models.fields import JSONText, MessageJSON, MessageText, team_column


def new_message_id() -> str:
    return f"msg_{secrets.token_hex(12)}"


class Channel(models.Model):
    class Kind(models.TextChoices):
        SLACK = "slack", _("Slack")
        FEISHU = "feishu", _("Feishu")
        DINGTALK = "dingtalk", _("DingTalk")
        WECOM = "wecom", _("WeCom")
        EMAIL = "email", _("Email")
        WEBHOOK = "webhook", _("Webhook")

    name = models.CharField(max_length=100, unique=True)
    kind = models.CharField(max_length=16, choices=Kind)
    team = team_column()
    sealed = models.TextField()  # an `alerts.targets.Target`
    destination = models.TextField()  # what may be shown of it
    alerts = models.BooleanField(default=True)
    weekly_review = models.BooleanField(default=False)
    language = models.CharField(max_length=16, default="en")  # a `Language`, in which its notices are written
    reviewed = models.DateField()  # the Monday of the last week that it needs no review of


class AlertRule(models.Model):
    erased_with_skill = "skill"

    name = models.CharField(max_length=100)
    measure = models.CharField(max_length=20)
    skill = models.TextField(blank=True)
    team = team_column()  # only with no skill: a rule for one skill goes with that skill
    threshold = models.FloatField()
    window_minutes = models.IntegerField()
    min_calls = models.IntegerField()
    enabled = models.BooleanField(default=True)
    built_in = models.BooleanField(default=False)
    channels = models.ManyToManyField(Channel, related_name="rules")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["measure"], condition=models.Q(built_in=True), name="one_built_in_rule")
        ]


class Alert(models.Model):
    """One breach of a rule, from when it fires until it ends. It outlives its rule."""

    erased_with_skill = "skill"

    rule = models.ForeignKey(AlertRule, null=True, on_delete=models.SET_NULL, related_name="alerts")
    rule_name = models.CharField(max_length=100)
    measure = models.CharField(max_length=20)
    skill = models.TextField()
    rollout_id = models.BigIntegerField(default=0)  # not null, which a unique constraint would let repeat
    evidence = MessageText()
    path = models.TextField()
    version = models.TextField(blank=True, default="")  # the one that is to blame, if one is
    since = models.DateTimeField(null=True)  # when the bad calls began; null if only their number is wrong
    usual_calls = models.BigIntegerField(null=True)  # before a sudden change
    fired_at = models.DateTimeField(default=timezone.now, db_index=True)
    calm_since = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    recovered = models.BooleanField(default=False)
    ending = MessageText(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["rule", "skill", "rollout_id"], condition=models.Q(ended_at=None), name="one_firing_alert"
            )
        ]


class Silence(models.Model):
    """With no skill it covers every skill, or those of its team. With no rule it covers every rule."""

    erased_with_skill = "skill"

    skill = models.TextField(blank=True)
    team = team_column()  # only with no skill, as on a rule
    rule = models.ForeignKey(AlertRule, null=True, on_delete=models.CASCADE, related_name="+")
    until = models.DateTimeField()
    reason = models.TextField(blank=True)
    by = models.CharField(max_length=150)

    def covers(self, alert: Alert, team: str) -> bool:
        """`team` is that of the alert's skill or source."""
        return self.skill in ("", alert.skill) and self.team in ("", team) and self.rule_id in (None, alert.rule_id)


class Delivery(models.Model):
    """One notice on its way to one channel."""

    class State(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        FAILED = "failed"

    message_id = models.CharField(max_length=32, default=new_message_id)
    channel = models.ForeignKey(Channel, on_delete=models.CASCADE, related_name="deliveries")
    alert = models.ForeignKey(Alert, null=True, on_delete=models.CASCADE, related_name="deliveries")
    event = models.CharField(max_length=20)
    title = MessageText()
    state = models.CharField(max_length=16, choices=State, default=State.PENDING)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    due_at = models.DateTimeField(default=timezone.now)
    attempts = MessageJSON(default=list)  # `{at, error}` each
    notice = MessageJSON()
    about = JSONText(null=True, default=None)  # the skills and sources that it tells of; null for the whole console

    class Meta:
        indexes = [models.Index(fields=["state", "due_at"], name="delivery_by_state")]
        constraints = [models.UniqueConstraint(fields=["alert", "channel", "event"], name="one_notice_per_event")]

    @property
    def error(self) -> str:
        return self.attempts[-1]["error"] if self.attempts else ""
