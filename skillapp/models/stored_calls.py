from django.db import models
from django.utils import timezone

from skillapp.models.fields import JSONText, team_column
from skillapp.models.leases import Leased


class StoredCall(Leased):
    """A call that was answered with 202. It enters the log when it is done, under the same id."""

    class State(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        DONE = "done"
        # A caller is told `pending` for these two as well. No approver has anything to do with them.
        SUSPENDED = "suspended"  # a workflow whose run waits for a step
        UNCONFIRMED = "unconfirmed"  # a write that the person in the chat has yet to confirm

    erased_with_skill = "skill"
    lease_column, lease_seconds = "held_until", 10

    id = models.CharField(max_length=64, primary_key=True)
    skill = models.CharField(max_length=255)
    version = models.CharField(max_length=100)
    state = models.CharField(max_length=16, choices=State)
    actor_id = models.CharField(max_length=300)
    person = models.CharField(max_length=300)  # the `Actor.person` who may not decide it
    caller = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField()  # when it expires, gives up waiting for a slot, or is deleted, by its state

    # A repeat with the same `match` joins it. That ends when the result is fetched, unless it is an Idempotency-Key's.
    match = models.CharField(max_length=64, null=True, unique=True)  # noqa: DJ001
    keyed = models.BooleanField(default=False)
    fingerprint = models.CharField(max_length=64)  # of the arguments as the skill gets them
    as_given = models.CharField(max_length=64, db_index=True)  # of them as they were sent, which no version changes
    revision = models.BigIntegerField(default=0)  # of the catalog that admitted it
    size = models.IntegerField(default=0)  # the bytes that it takes until it is done

    approvers = team_column()
    approval = JSONText(null=True)  # `{asked_at, decision, by, at, reason}`; null if it needed none
    announced = models.BooleanField(default=False)  # the approvers' channels have been told of it
    confirmation = JSONText(null=True)  # `{by, at}`; until then `{expires}`, of the approval that must follow, or null
    progress = JSONText(null=True)  # `{done, total, message}`
    cancelled_by = models.CharField(max_length=150, blank=True)

    # A running call whose lease has lapsed is free to claim. Each claim has a new `holder`, which shuts out the last.
    holder = models.CharField(max_length=32, blank=True)
    claims = models.IntegerField(default=0)
    restored = models.BooleanField(default=False)  # it comes from a backup, and may have run since that was made
    begun = models.BooleanField(default=False)  # the skill may have run
    repeatable = models.BooleanField()  # for a workflow: it can go on by its run's own record
    held_until = models.DateTimeField(default=timezone.now)

    has_steps = models.BooleanField(default=False)
    suspended_claim = models.IntegerField(default=0)  # the last claim that ended in order, with its run waiting
    awaited_by = models.CharField(max_length=64, blank=True, db_index=True)  # for a step, its workflow's stored call

    sealed_record = models.TextField()  # masked as for the log
    sealed_request = models.TextField(blank=True)  # emptied when it is done
    sealed_answer = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["state", "due_at"], name="stored_call_by_state"),
            models.Index(fields=["actor_id", "state"], name="stored_call_by_actor"),
            models.Index(fields=["caller", "state", "size"], name="stored_call_sizes"),
            models.Index(fields=["state", "announced"], name="stored_call_to_announce"),
        ]
