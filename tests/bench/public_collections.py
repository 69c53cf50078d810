"""The share of a collection's SKILL.md files that load, and the reason for each that does not.

    python -m tests.bench.public_collections FOLDER...

Each folder is a checkout of a skills repository, and is published to an empty home. The files are counted here, apart
from the console, so that one which is passed over in silence shows as missing.

docs/speed.md gives the result for these commits: anthropics/skills 9d2f1ae1, github/awesome-copilot ab7544d0,
alirezarezvani/claude-skills 7d493fed, ascend-ai-coding/awesome-ascend-skills 62a4ecbb, wshobson/agents 367cb6a4 and
K-Dense-AI/claude-scientific-skills 899a51bf. The copies that were measured lacked three files, none of them a SKILL.md.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

COLUMNS = ("SKILL.md", "loaded", "repeated name", "refused", "missing")


def publish(folder):
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "skillapp.cli", "publish", str(folder), "--json"]
        result = subprocess.run(command, env=os.environ | {"SKILL_CONSOLE_HOME": home}, stdout=subprocess.PIPE)
    return {skill["path"]: skill for skill in json.loads(result.stdout)["skills"]}


def fate(skill):
    if skill is None:
        return "missing", ""
    errors = [problem for problem in skill["problems"] if problem["level"] == "error"]
    if skill["status"] != "refused":
        return "loaded", ""
    assert all(error["file"] and error["line"] and error["reason"] for error in errors), errors
    return "repeated name" if "is taken by" in errors[0]["reason"] else "refused", errors[0]["message"]


def measure(folder):
    skills, counts = publish(folder), Counter()
    for file in sorted(folder.rglob("[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")):
        if file.is_file() and not file.is_symlink():
            column, reason = fate(skills.get("/".join(file.parent.relative_to(folder).parts)))
            counts.update(["SKILL.md", column])
            if column in ("refused", "missing"):
                print(f"  {column}: {reason or file}")
    return counts


def row(name, cells):
    print(f"{name:<45}" + "".join(f"{cell:>15}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    total = Counter()
    row("", COLUMNS)
    for folder in parser.parse_args().folders:
        counts = measure(folder)
        row(folder.name, (counts[column] for column in COLUMNS))
        total += counts
    row("all", (total[column] for column in COLUMNS))
    print(f"Repeated names aside, {total['loaded'] / (total['SKILL.md'] - total['repeated name']):.2%} load.")


if __name__ == "__main__":
    main()
