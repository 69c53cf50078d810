from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone

from skillapp.models.fields import JSONText, team_column


class User(AbstractUser):
    role = models.CharField(max_length=16, default="viewer", blank=True)  # over the whole console


class ApiKey(models.Model):
    name = models.CharField(max_length=100, unique=True)
    role = models.CharField(max_length=16)
    team = team_column()
    owner = models.CharField(max_length=150, blank=True, default="")  # the user whom it counts as
    digest = models.CharField(max_length=64, unique=True)
    prefix = models.CharField(max_length=16)
    skills = JSONText(default=list)
    groups = JSONText(default=list)
    granted = JSONText(default=list)
    set_by_console = JSONText(default=list)  # of a team's key: the terms of its scope that a console admin gave
    rate_limit = models.PositiveIntegerField(null=True)
    created_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)


class Secret(models.Model):
    name = models.CharField(max_length=100)
    team = team_column()
    sealed = models.TextField()
    updated_by = models.CharField(max_length=150)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "team"], name="one_secret_per_name_and_team")]


class AuditEntry(models.Model):
    at = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.CharField(max_length=150)
    by_key = models.BooleanField(default=False)  # a key from 1.0.0 may have a user's name
    action = models.CharField(max_length=50)
    subject = models.CharField(max_length=255, db_index=True)
    team = team_column()  # empty for an entry about a skill, which goes wherever the skill does
    before = JSONText(default=dict)
    after = JSONText(default=dict)
    reason = models.TextField(blank=True)
