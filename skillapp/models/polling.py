"""Queries that timed work repeats several times a second."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.db import connection
from django.db.models import QuerySet


class Poll:
    """Its SQL is compiled once, since the ORM takes over ten times as long to build such a query as it takes to run."""

    def __init__(self, query: Callable[[], QuerySet[Any, Any]]) -> None:
        """`query` is called once, so it must not depend on the time. It selects one column, a number or a text."""
        self._query = query

    def first(self) -> Any:
        """Returns the first row's value, or None."""
        with connection.cursor() as cursor:
            cursor.execute(*self._statement)
            rows = cursor.fetchall()
        return rows[0][0] if rows else None

    def exists(self) -> bool:
        return self.first() is not None

    @cached_property
    def _statement(self) -> tuple[str, Any]:
        return self._query()[:1].query.sql_with_params()
