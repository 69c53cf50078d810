from django.db import models
from django.utils import timezone

from skillapp.models.access import User


class Team(models.Model):
    """A team's name never changes, so other tables hold the name in a column `team`."""

    name = models.CharField(max_length=40, unique=True)
    created_at = models.DateTimeField(default=timezone.now)


class Membership(models.Model):
    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="memberships")
    team = models.CharField(max_length=40)
    role = models.CharField(max_length=16)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "team"], name="one_role_per_team")]


class SkillTeam(models.Model):
    """The team of a skill. It goes by name, as calls do, so it also serves a skill that is known only from logs."""

    erased_with_skill = "skill"

    skill = models.CharField(max_length=255, unique=True)
    team = models.CharField(max_length=40, db_index=True)
