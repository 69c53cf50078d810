from functools import cached_property

from django.db import models
from django.utils import timezone

from skillapp.kinds.registry import KINDS
from skillapp.models.fields import JSONText, MessageJSON
from skillapp.spec.files import Executable
from skillapp.spec.model import Capabilities, Effects, SkillSpec
from skillapp.spec.workflow.composition import with_step_effects


class Blob(models.Model):
    """A file's content, stored once however many versions hold it."""

    digest = models.CharField(max_length=64, primary_key=True)
    content = models.BinaryField()


class Skill(models.Model):
    """A table that refers to a skill by name sets `erased_with_skill` to that column, so that it goes with a sample."""

    name = models.CharField(max_length=255, unique=True)
    key = models.CharField(max_length=255, unique=True)
    stable = models.ForeignKey("Version", null=True, on_delete=models.SET_NULL, related_name="+")
    earlier_stables = JSONText(default=list)  # version numbers, oldest first: the way back for a rollback
    source = models.TextField(blank=True)
    sample = models.BooleanField(default=False)
    revision = models.BigIntegerField(default=0, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    # What operators set. Publishing never touches it.
    enabled = models.BooleanField(default=True)
    retired = models.BooleanField(default=False)
    owner = models.CharField(max_length=150, blank=True)
    overrides = JSONText(default=dict)  # spec field -> value
    variables = JSONText(default=dict)
    fault_codes = JSONText(default=list)
    log_payloads = models.BooleanField(default=True)
    pinned = models.BooleanField(default=False)
    grants = JSONText(default=list)  # for a workflow: skills that its steps may call for any key
    agent_grants = JSONText(default=list)  # those of them that hold for agents alone: see catalog/grants.py

    # Copied from the stable version (else the newest) with its overrides, so that lists read one table.
    kind = models.CharField(max_length=16)
    description = models.TextField()
    author = models.TextField(blank=True)
    group = models.TextField(blank=True)
    tags = JSONText(default=list)
    effects = models.CharField(max_length=16)
    private = models.BooleanField(default=False)

    @property
    def capabilities(self) -> Capabilities:
        return KINDS[self.kind]


class LoggedSkill(models.Model):
    """What operators set on a skill that is known only from logs. One with no settings has no row."""

    name = models.CharField(max_length=255, unique=True)
    revision = models.BigIntegerField(default=0)
    owner = models.CharField(max_length=150, blank=True)
    group = models.TextField(blank=True)
    fault_codes = JSONText(default=list)
    log_payloads = models.BooleanField(default=True)


class Version(models.Model):
    skill = models.ForeignKey(Skill, on_delete=models.CASCADE, related_name="versions")
    number = models.CharField(max_length=100)
    digest = models.CharField(max_length=64)
    spec_json = JSONText()
    manifest = JSONText()  # path -> the digest of its Blob
    executables = JSONText(null=True)  # the paths whose content is `Executable`; null if stored by 1.0.0
    warnings = MessageJSON(default=list)
    source = models.TextField(blank=True)
    path = models.TextField(blank=True)
    published_by = models.CharField(max_length=150)
    publisher = models.CharField(max_length=160, blank=True, default="")  # an `Actor.person`; empty if not known
    commit = models.CharField(max_length=64, blank=True, default="")
    published_at = models.DateTimeField(default=timezone.now)

    # Its history in service. All above is immutable.
    approved_by = models.CharField(max_length=150, blank=True)
    declined_by = models.CharField(max_length=150, blank=True, default="")
    decline_reason = models.TextField(blank=True, default="")
    was_stable = models.BooleanField(default=False)
    rolled_back = models.BooleanField(default=False)
    step_effects = models.CharField(max_length=16, blank=True)  # for a workflow: what its steps can do today

    class Meta:
        constraints = [models.UniqueConstraint(fields=["skill", "number"], name="one_version_per_number")]

    @property
    def turned_down(self) -> bool:
        """It was rolled back or declined, so it serves only if an operator gives a reason."""
        return self.rolled_back or bool(self.declined_by)

    @cached_property
    def written_spec(self) -> SkillSpec:
        return SkillSpec.model_validate({"returns_files": False} | self.spec_json)

    @cached_property
    def spec(self) -> SkillSpec:
        spec = self.written_spec
        return with_step_effects(spec, Effects(self.step_effects)) if spec.workflow and self.step_effects else spec

    @property
    def content_digest(self) -> str:
        """The digest that people see. It leaves out other skills' parts of a shared file, as publishing does."""
        return str(self.spec_json.get("fingerprint") or self.digest)

    def read_files(self) -> dict[str, bytes]:
        blobs = Blob.objects.in_bulk(set(self.manifest.values()))
        files = {path: bytes(blobs[digest].content) for path, digest in self.manifest.items()}
        return files | {path: Executable(files[path]) for path in self.executables or ()}
