from django.db import models
from django.utils import timezone

from skillapp.models.fields import JSONText, MessageJSON, MessageText, team_column
from skillapp.models.leases import Leased


class AgentSession(models.Model):
    """A session's memory, encrypted: it holds arguments and results as they were, unmasked."""

    digest = models.CharField(max_length=64, primary_key=True)  # of the key, the user and the session's name
    sealed = models.TextField()
    expires_at = models.DateTimeField(db_index=True)


class Dispatch(models.Model):
    """One message to the dispatcher or the agent loop. Its results are those of its calls, in the call log."""

    class Route(models.TextChoices):
        DISPATCH = "dispatch"
        AGENT = "agent"

    class Ending(models.TextChoices):
        CALLED = "called"
        PLANNED = "planned"
        ASKED = "asked"
        NO_SKILL = "no_skill"
        STOPPED = "stopped"
        MODEL_ERROR = "model_error"

    erased_with_skill = "skill"

    id = models.CharField(max_length=32, primary_key=True)  # sorts by time
    at = models.DateTimeField(default=timezone.now, db_index=True)
    route = models.CharField(max_length=16, choices=Route)
    source = models.TextField()
    owner = models.TextField()
    caller = models.TextField()
    user_id = models.TextField(blank=True)
    session_id = models.TextField(blank=True)
    model = models.TextField()
    skill = models.TextField(blank=True)  # for the agent loop, the first that it called, or else read
    ending = models.CharField(max_length=16, choices=Ending)
    ms = models.FloatField()
    tokens = models.BigIntegerField(null=True)
    masked = models.BooleanField(default=False)
    message = models.TextField(blank=True)
    follows = models.TextField(blank=True)  # the request that this message supplied a missing value for
    answer = models.TextField(blank=True)
    candidates = JSONText(default=list)
    arguments = JSONText(null=True)
    missing = JSONText(default=list)
    calls = JSONText(default=list)
    stages = JSONText(default=list)
    error = MessageJSON(null=True)

    withheld = False
    """Its answer and some of its calls were left out for the reader. This is not stored."""

    @property
    def request(self) -> str:
        return self.follows or self.message


class DispatchFeedback(models.Model):
    """The skill that should have served a request. It outlives the dispatch."""

    class Use(models.TextChoices):
        EXAMPLE = "example"
        CASE = "case"

    erased_with_skill = "right_skill"

    # No constraint, so that retention can delete the dispatch.
    dispatch = models.OneToOneField(Dispatch, models.DO_NOTHING, db_constraint=False, related_name="feedback")
    dispatched_at = models.DateTimeField(db_index=True)
    source = models.TextField()
    request = models.TextField(blank=True)
    chosen = models.TextField(blank=True)
    right_skill = models.TextField(blank=True)  # blank: no skill should serve it
    wrong_answer = models.BooleanField(default=False, db_default=False)
    arguments = JSONText(null=True)  # what a regression case expects
    note = models.TextField(blank=True)
    marked_by = models.CharField(max_length=150)
    kept_as = models.CharField(max_length=16, choices=Use, blank=True, db_index=True)

    @property
    def right(self) -> bool:
        return self.chosen == self.right_skill


class Evaluation(Leased):
    class State(models.TextChoices):
        RUNNING = "running"
        FINISHED = "finished"
        STOPPED = "stopped"

    lease_column = "alive_until"

    name = models.TextField()  # runs of one name are compared
    model = models.TextField()
    tried = JSONText(default=dict)  # skill -> the version used in place of the one in service
    started_at = models.DateTimeField(default=timezone.now)
    started_by = models.CharField(max_length=150)
    state = models.CharField(max_length=16, choices=State, default=State.RUNNING)
    alive_until = models.DateTimeField()
    problem = MessageText(blank=True)
    total = models.IntegerField()
    selection = models.FloatField(null=True)
    argument_accuracy = models.FloatField(null=True)
    cases = JSONText(default=list)
    team = team_column()

    @property
    def tried_pairs(self) -> list[tuple[str, str]]:
        return list(self.tried.items())

    @property
    def running(self) -> bool:
        return self.state == self.State.RUNNING and not self.lapsed


class EvaluationResult(models.Model):
    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="results")
    scored = MessageJSON()

    class Meta:
        ordering = ["pk"]


class ChatTurn(Leased):
    """A turn in the chat playground. It is stored, so that any process can show it as it goes."""

    class State(models.TextChoices):
        RUNNING = "running"
        WAITING = "waiting"
        ENDED = "ended"

    lease_column = "alive_until"

    owner = models.TextField()
    chat = models.CharField(max_length=32, db_index=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)
    state = models.CharField(max_length=16, choices=State, default=State.RUNNING)
    alive_until = models.DateTimeField()
    sealed = models.TextField()

    class Meta:
        ordering = ["pk"]

    @property
    def running(self) -> bool:
        return self.state == self.State.RUNNING and not self.lapsed


class ChatEvent(models.Model):
    turn = models.ForeignKey(ChatTurn, models.CASCADE, related_name="events")
    sealed = models.TextField()

    class Meta:
        ordering = ["pk"]
