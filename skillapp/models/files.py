from django.db import models


class StoredFile(models.Model):
    """A file that a skill returned. Until its call has succeeded it has no `call_id`, and nobody can read it."""

    erased_with_skill = "skill"

    id = models.CharField(max_length=32, primary_key=True)
    expires_at = models.DateTimeField(db_index=True)
    call_id = models.CharField(max_length=64, blank=True, db_index=True)
    skill = models.CharField(max_length=255, blank=True)
    actor_id = models.CharField(max_length=300, blank=True)
    logged = models.BooleanField(default=False)  # its call logs payloads, so whoever views the skill may read it
    name = models.TextField(blank=True)
    mime_type = models.CharField(max_length=255, blank=True)
    size = models.BigIntegerField(default=0)


class FileChunk(models.Model):
    file = models.ForeignKey(StoredFile, on_delete=models.CASCADE, related_name="chunks", db_index=False)
    number = models.IntegerField()
    sealed = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["file", "number"], name="file_chunk_in_order")]
