from datetime import timedelta

from django.db import models
from django.utils import timezone

from skillapp.models.fields import JSONText, MessageJSON, team_column
from skillapp.models.leases import Leased


class Import(Leased):
    """One publishing of a source: how far it is, and then what became of each skill."""

    class Origin(models.TextChoices):
        FOLDER = "folder"
        GIT = "git"
        ZIP = "zip"
        URL = "url"

    class Holds(models.TextChoices):
        FILES = "files"
        OPENAPI = "openapi"
        MCP_CONFIG = "mcp_config"
        MCP_SERVER = "mcp_server"

    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    lease_column, lease_grace = "heard_at", timedelta(seconds=Leased.lease_seconds)

    source = models.TextField()  # as in Skill.source
    origin = models.CharField(max_length=8, choices=Origin)
    address = models.TextField()  # where to read it again
    commit = models.CharField(max_length=64, blank=True)
    holds = models.CharField(max_length=16, choices=Holds, default=Holds.FILES)
    answers = JSONText(default=dict)  # what the person gave beside the source, such as a name
    left_out = JSONText(default=list)  # the names of the skills that were not selected
    dry_run = models.BooleanField(default=False)
    activate = models.BooleanField(default=False)
    prune = models.BooleanField(default=False)
    strict = models.BooleanField(default=False)
    team = team_column()
    started_by = models.CharField(max_length=150)
    started_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=8, choices=State, default=State.RUNNING)
    stage = models.CharField(max_length=16, blank=True)
    done = models.IntegerField(default=0)
    total = models.IntegerField(default=0)
    heard_at = models.DateTimeField(default=timezone.now)
    counts = JSONText(default=dict)  # status -> skills
    report = MessageJSON(null=True)
    error = MessageJSON(null=True)

    @property
    def abandoned(self) -> bool:
        """The process that ran it has ended."""
        return self.state == self.State.RUNNING and self.lapsed
