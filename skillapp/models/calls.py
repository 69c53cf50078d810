from django.db import models
from django.utils import timezone

from skillapp.models.fields import JSONText, MessageJSON, PayloadText
from skillapp.results.shortening import is_whole


class Call(models.Model):
    """A `CallRecord`, stored. Skill and version are text, because imported skills are not published."""

    erased_with_skill = "skill"

    seq = models.BigAutoField(primary_key=True)  # rises in the order of commits, on both databases
    id = models.TextField()
    at = models.DateTimeField()
    skill = models.TextField()
    source = models.TextField()
    outcome = models.TextField()
    version = models.TextField(blank=True)
    version_reason = models.TextField(blank=True)
    rollout_id = models.BigIntegerField(null=True)
    rollout_percent = models.FloatField(default=0)
    routing_key = models.TextField(blank=True)
    caller = models.TextField(blank=True)
    user_id = models.TextField(blank=True)
    session_id = models.TextField(blank=True)
    request_id = models.TextField(blank=True)
    turn = models.BigIntegerField(null=True)
    parent_id = models.TextField(blank=True)
    step = models.TextField(blank=True)
    workflow = models.TextField(blank=True)
    workflow_version = models.TextField(blank=True)
    fallback_for = models.TextField(blank=True)
    fallback_id = models.TextField(blank=True)
    latency_ms = models.FloatField(null=True)
    masked = models.BooleanField(default=False)
    traceparent = models.TextField(blank=True)

    # Worked out from the record, so that each figure can lead to its calls.
    error_code = models.TextField(blank=True)
    traits = models.TextField(blank=True)

    # Last, so that SQLite filters a row without reading past its payloads.
    query = models.TextField(blank=True)
    error = JSONText(null=True)
    flags = MessageJSON(default=list)
    repairs = JSONText(default=list)
    context = PayloadText(default=dict)
    attempts = JSONText(default=list)
    arguments = PayloadText(null=True)
    result = PayloadText(null=True)

    # Null for a call outside any trace, which then costs its index nothing.
    trace_id = models.TextField(null=True)  # noqa: DJ001
    approval = JSONText(null=True)

    class Meta:
        # Every call pays for each of these before it is answered.
        constraints = [models.UniqueConstraint(fields=["id"], name="one_call_per_id")]
        indexes = [
            models.Index(fields=["at"], name="call_by_time"),
            models.Index(fields=["skill", "at"], name="call_by_skill"),
            models.Index(fields=["outcome", "at"], name="call_by_outcome"),
            models.Index(fields=["session_id", "at"], name="call_by_session"),
            models.Index(fields=["parent_id"], name="call_by_parent"),
            models.Index(
                fields=["rollout_id", "seq"], condition=models.Q(rollout_id__isnull=False), name="call_by_rollout"
            ),
            models.Index(fields=["trace_id"], condition=models.Q(trace_id__isnull=False), name="call_by_trace"),
        ]

    @property
    def incomplete(self) -> bool:
        """Whether the log lacks some of what was sent, so that the call cannot be sent again as it was."""
        return self.masked or not is_whole(self.arguments, self.context)


class PayloadCount(models.Model):
    """One row. The disk budget covers the calls whose `seq` is above `exempt_to`, up to `counted_to`."""

    exempt_to = models.BigIntegerField(default=0)  # the last call that was logged before there was a budget
    counted_to = models.BigIntegerField(default=0)


class PayloadHour(models.Model):
    """The bytes that the payloads of one hour's calls take."""

    start = models.BigIntegerField(primary_key=True)  # in seconds since the epoch
    bytes = models.BigIntegerField()
    kept_from = models.DateTimeField()  # the hour's earlier calls have lost theirs


class Feedback(models.Model):
    """The latest mark on a call. It names the call's skill, version and time, so that accuracy outlives the call."""

    class Mark(models.TextChoices):
        RIGHT = "right"
        WRONG_RESULT = "wrong_result"
        WRONG_SKILL = "wrong_skill"

    erased_with_skill = "skill"

    call_id = models.CharField(max_length=255, unique=True)
    skill = models.TextField()
    version = models.TextField(blank=True)
    called_at = models.DateTimeField(db_index=True)
    query = models.TextField(blank=True)
    mark = models.CharField(max_length=16, choices=Mark)
    right_skill = models.TextField(blank=True)
    note = models.TextField(blank=True)
    marked_by = models.CharField(max_length=150)
    marked_at = models.DateTimeField(default=timezone.now)


class Rollup(models.Model):
    """Counts one version's calls with one value of one facet in one bucket. `calllog/facets.py` lists the facets."""

    erased_with_skill = "skill"

    skill = models.TextField()
    facet = models.TextField()
    span = models.IntegerField()  # the bucket's length in seconds
    start = models.BigIntegerField()  # in seconds since the epoch, as are first_at and last_at
    version = models.TextField(blank=True)
    value = models.TextField(blank=True)
    detail = models.TextField(blank=True)
    calls = models.BigIntegerField()
    timed = models.BigIntegerField()  # the calls whose latency is in total_ms
    total_ms = models.FloatField()
    first_at = models.FloatField()
    last_at = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["skill", "facet", "span", "start", "version", "value", "detail"], name="one_rollup_per_value"
            )
        ]
        indexes = [models.Index(fields=["facet", "span", "start"], name="rollup_by_time")]


class ImportedLine(models.Model):
    """Kept as long as the rollups, so that a line is never counted twice."""

    erased_with_skill = "skill"

    digest = models.CharField(max_length=32, primary_key=True)
    skill = models.TextField()
    at = models.DateTimeField(db_index=True)
