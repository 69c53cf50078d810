from django.db import models

from skillapp.models.access import User
from skillapp.models.fields import JSONText, team_column


class Identity(models.Model):
    """Who a user is at an OpenID Connect provider."""

    user = models.OneToOneField(User, on_delete=models.CASCADE, related_name="identity")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)
    groups = JSONText(default=list)  # at the last sign-in

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_subject")]


class GroupMapping(models.Model):
    """What one of the provider's groups gives: a person's role, or with the agent role an access token's scope."""

    group = models.CharField(max_length=255)
    team = team_column()
    role = models.CharField(max_length=16)
    skills = JSONText(default=list)
    groups = JSONText(default=list)
    granted = JSONText(default=list)
