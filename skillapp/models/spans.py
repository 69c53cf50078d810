from django.db import models

from skillapp.models.fields import MessageText, team_column


class SpanCount(models.Model):
    """How many of one service's spans met one fate. `calllog/otlp/counts.py` lists the fates."""

    service = models.TextField(blank=True)
    fate = models.CharField(max_length=16)
    count = models.BigIntegerField(default=0)
    last_at = models.DateTimeField()
    reason = MessageText(blank=True)  # the latest
    team = team_column()  # of the key that sent them

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "service", "fate"], name="one_span_count_per_fate")]


class RecentTrace(models.Model):
    """Which span is under which, with no payloads. It is kept while more of the trace's spans may arrive."""

    id = models.TextField(primary_key=True)
    heard_at = models.BigIntegerField(db_index=True)  # in seconds since the epoch
    spans = models.TextField()
