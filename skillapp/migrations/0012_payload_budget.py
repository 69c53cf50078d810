from typing import Any

from django.db import migrations, models


def exempt_logged_calls(apps: Any, schema_editor: Any) -> None:
    """An upgrade removes nothing: what is in the log stays whole until it expires."""
    if last := apps.get_model("skillapp", "Call").objects.aggregate(last=models.Max("seq"))["last"]:
        apps.get_model("skillapp", "PayloadCount").objects.create(pk=1, exempt_to=last, counted_to=last)


class Migration(migrations.Migration):
    dependencies = [
        ("skillapp", "0011_stored_calls"),
    ]

    operations = [
        migrations.CreateModel(
            name="PayloadCount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("exempt_to", models.BigIntegerField(default=0)),
                ("counted_to", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="PayloadHour",
            fields=[
                ("start", models.BigIntegerField(primary_key=True, serialize=False)),
                ("bytes", models.BigIntegerField()),
                ("kept_from", models.DateTimeField()),
            ],
        ),
        migrations.RunPython(exempt_logged_calls, migrations.RunPython.noop),
    ]
