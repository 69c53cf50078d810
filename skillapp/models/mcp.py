from django.db import models
from django.utils import timezone


class McpCancellation(models.Model):
    """An MCP client's notice to cancel a request, left for the server process that has that request."""

    id = models.CharField(max_length=64, primary_key=True)  # a digest of the actor, the session and the request's id
    actor_id = models.CharField(max_length=300, db_index=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)
