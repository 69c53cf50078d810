from django.db import models
from django.utils import timezone

from skillapp.models.fields import JSONText, MessageJSON, MessageText, team_column


class Source(models.Model):
    """An MCP server or an OpenAPI document whose tools were imported, as a refresh needs it."""

    name = models.CharField(max_length=40, unique=True)
    type = models.CharField(max_length=16)
    team = team_column()
    terms = JSONText()  # with references to secrets, never their values
    imported_by = models.CharField(max_length=150)
    imported_at = models.DateTimeField(default=timezone.now)

    # What refreshes found.
    tried_at = models.DateTimeField(default=timezone.now)
    error = MessageText(blank=True)  # why the last one failed
    offered = JSONText(default=dict)  # skill -> [the version that the source offers, the stable one when it began to]
    gone = JSONText(default=list)  # the skills whose tools it no longer has
    left_out = MessageJSON(default=dict)  # skill -> why it is no longer imported, though its tool is still there
    refused = MessageJSON(default=dict)  # skill -> why its tool could not be imported
    changed_ms = models.BigIntegerField(default=0)  # when a reading last found a change; each such has one alert
