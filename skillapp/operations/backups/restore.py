"""Builds the schema that a backup was made on, loads it, and migrates it, all in one transaction."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models.functions import Greatest

from skillapp.access.actor import Actor, Right
from skillapp.access.audit import audited_change
from skillapp.access.authorization import authorize
from skillapp.calls.waiting.store import end_after_restore
from skillapp.config.secret_key import replace_secret_key
from skillapp.config.settings import read_settings
from skillapp.errors import Conflict, Refusal
from skillapp.interruption import uninterrupted
from skillapp.models.catalog import Skill
from skillapp.models.console import ConsoleState
from skillapp.operations.backups.archive import Manifest, fingerprint_of, from_newer_release, member_of, read_manifest
from skillapp.operations.backups.backup import holds_data
from skillapp.operations.backups.tables import Table, TableRow, tables_of


class KeyState(StrEnum):
    SAME = "same"
    INSTALLED = "installed"
    """The backup's key is now the home folder's."""
    MISSING = "missing"
    """What was encrypted cannot be read until the console is given the earlier key."""


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    key: KeyState


def restore(file: Path, *, actor: Actor, overwrite: bool = False) -> Restored:
    """Restores a backup. If that fails, the console is left as it was."""
    authorize(actor, Right.ADMINISTER)
    manifest = read_manifest(file)
    if not manifest.migrations.items() <= MigrationLoader(None).graph.nodes.keys():
        raise from_newer_release(file)
    with ExitStack() as ending:
        try:
            with zipfile.ZipFile(file) as archive, _schema_transaction():
                if not overwrite and holds_data():
                    hint = "Pass --overwrite to replace all of it, or restore into a new SKILL_CONSOLE_HOME."
                    raise Conflict("This console holds data already.", hint=hint)
                revision = ConsoleState.objects.values_list("revision", flat=True).first() or 0
                _replace_tables(archive, manifest)
                end_after_restore()
                _announce(file, manifest, revision, actor)
                ending.enter_context(uninterrupted())  # the data must not be committed without its key
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, DatabaseError) as error:
            raise Refusal(f"{file} could not be restored: {str(error).strip()}", hint="Nothing was changed.") from None
        return Restored(manifest, _settle_key(manifest))


@contextmanager
def _schema_transaction() -> Iterator[None]:
    # SQLite changes its schema only with foreign keys off, and turns them off only outside a transaction.
    with connection.constraint_checks_disabled(), transaction.atomic():
        yield


def _replace_tables(archive: zipfile.ZipFile, manifest: Manifest) -> None:
    for table in tables_of(apps):
        table.drop()
    MigrationRecorder(connection).flush()
    state = MigrationExecutor(connection).migrate(list(manifest.migrations.items()))
    tables = {table.name: table for table in tables_of(state.apps)}
    connection.check_constraints()  # which also defers again those that a migration made immediate
    for name, entry in manifest.tables.items():
        if entry.columns != tables[name].columns:
            raise ValueError(f"the columns of {name} are not those of its release.")
        tables[name].write(_rows(archive, tables[name], entry.rows))
        if entry.last_id:
            tables[name].set_last_id(entry.last_id)
    connection.check_constraints()
    call_command("migrate", verbosity=0, skip_checks=True)


def _rows(archive: zipfile.ZipFile, table: Table, expected: int) -> Iterator[TableRow]:
    count = 0
    with archive.open(member_of(table.name)) as lines:
        for line in lines:
            count += 1
            yield json.loads(line)
    if count != expected:
        raise ValueError(f"{table.name} has {count:,} rows, and should have {expected:,}.")


def _announce(file: Path, manifest: Manifest, revision_before: int, actor: Actor) -> None:
    """A running server reads only what is newer than its snapshot, so everything is made newer."""
    ConsoleState.objects.get_or_create(pk=1)
    ConsoleState.objects.update(revision=Greatest("revision", revision_before))
    with audited_change(actor, "console.restore", file.name) as change:
        Skill.objects.update(revision=change.revision)
        change.after = {"made_at": manifest.made_at.isoformat(), "release": manifest.release}


def _settle_key(manifest: Manifest) -> KeyState:
    if manifest.key_fingerprint == fingerprint_of(settings.SECRET_KEY):
        return KeyState.SAME
    if manifest.secret_key is None or read_settings().secret_key:
        return KeyState.MISSING
    replace_secret_key(settings.HOME, manifest.secret_key)
    return KeyState.INSTALLED
