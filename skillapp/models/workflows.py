from django.db import models
from django.utils import timezone

from skillapp.models.catalog import Version
from skillapp.models.leases import Leased


class Reach(models.Model):
    """A skill that a run of this version of a workflow can call: as a step, within one, or as a fallback."""

    version = models.ForeignKey(Version, on_delete=models.CASCADE, related_name="reaches")
    skill = models.CharField(max_length=255, db_index=True)


class Run(Leased):
    """One run of a workflow. Its id is that of the call that began it."""

    class Status(models.TextChoices):
        RUNNING = "running"
        WAITING = "waiting"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        INTERRUPTED = "interrupted"

    erased_with_skill = "workflow"
    lease_column, lease_seconds = "held_until", 5

    id = models.CharField(max_length=64, primary_key=True)
    workflow = models.CharField(max_length=255)
    version = models.CharField(max_length=100)
    draft = models.BooleanField(default=False)
    outer_id = models.CharField(max_length=64, blank=True)  # the run that this one is a step of
    actor_id = models.TextField()
    caller = models.TextField()
    source = models.TextField()
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    failed_step = models.TextField(blank=True)

    # Whoever runs it renews `held_until`. Each takeover raises `claims`, which shuts the earlier holder out.
    claims = models.IntegerField(default=1)
    holder = models.CharField(max_length=32)
    held_until = models.DateTimeField()

    sealed_start = models.TextField()
    sealed_answer = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["workflow", "id"], name="run_by_workflow"),
            models.Index(fields=["status", "id"], name="run_by_status"),
        ]

    @property
    def state(self) -> str:
        interrupted = self.status == self.Status.RUNNING and self.lapsed
        return self.Status.INTERRUPTED.value if interrupted else str(self.status)


class RunTask(models.Model):
    """One step of a run, or one item of a step that repeats."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="tasks", db_index=False)
    key = models.CharField(max_length=100)
    sealed = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_task_per_key")]


class Resumption(models.Model):
    """Each resume is a call of its own in the log."""

    call_id = models.CharField(max_length=64, primary_key=True)
    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="resumptions")
    by = models.TextField()
    at = models.DateTimeField(default=timezone.now)
