"""Exports, plans and applies the configuration of a console with many skills.

python -m tests.bench.configuration [--skills 5000]
"""

import argparse
import os
import tempfile
import time
from contextlib import contextmanager

from skillapp.cli.home import open_home


@contextmanager
def timed(label):
    from django.db import connection

    queries, began, cpu = [], time.perf_counter(), time.process_time()
    with connection.execute_wrapper(lambda execute, *query: queries.append(None) or execute(*query)):
        yield
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    print(f"{label}: {seconds:.1f} s, {cpu:.1f} s of CPU, {len(queries):,} queries", flush=True)


def add_skills(count, actor):
    """Publishes one skill and copies its rows, since publishing thousands takes minutes."""
    from django.db import transaction

    from skillapp.models.catalog import Skill, Version
    from skillapp.publishing.publish import publish_tree
    from skillapp.publishing.publisher import PublishOptions
    from skillapp.spec.sources.tree import Tree

    tree = Tree({"first/SKILL.md": b"---\nname: first\ndescription: A benchmark.\n---\nText."})
    list(publish_tree(tree, PublishOptions(), actor=actor))
    skill, version = Skill.objects.get(), Version.objects.get()
    with transaction.atomic():
        for number in range(1, count):
            skill.pk = version.pk = skill.stable = None
            skill.name = skill.key = version.spec_json["name"] = f"skill{number}"
            skill.save()
            version.skill = skill
            version.save()
            Skill.objects.filter(pk=skill.pk).update(stable=version)


def measure(count):
    actor = open_home()
    from skillapp.operations.configuration.apply import apply_configuration, plan_configuration
    from skillapp.operations.configuration.export import export_configuration
    from skillapp.operations.configuration.report import ApplyOptions
    from skillapp.operations.configuration.writing import as_yaml

    def run(label, operation):
        content = as_yaml(file).encode()
        with timed(label):
            changes = operation(content, "bench.yaml", ApplyOptions(), actor=actor).changes
        print(f"  {len(changes):,} changes")

    add_skills(count, actor)
    with timed("export"):
        as_yaml(file := export_configuration(actor=actor))
    run("plan of the export", plan_configuration)
    file["skills"]["first"]["timeout"] = 5
    run("apply of one setting", apply_configuration)
    file["teams"]["billing"] = {}
    for entry in file["skills"].values():
        entry |= {"team": "billing", "owner": "billing@example.com"}
    run("plan of a team and an owner for each", plan_configuration)
    run("apply of that", apply_configuration)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, default=5000)
    with tempfile.TemporaryDirectory() as home:
        os.environ["SKILL_CONSOLE_HOME"] = home
        measure(parser.parse_args().skills)


if __name__ == "__main__":
    main()
