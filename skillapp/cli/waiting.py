"""Prints the versions that wait, from the JSON of `GET /waiting`."""

from typing import Any

from skillapp.cli.publishing import print_line


def print_versions(report: dict[str, Any]) -> None:
    for each in report["versions"]:
        print_line(f"{each['skill']} {each['stable'] or '(new)'} -> {each['version']}")
        commit = f", commit {each['commit'][:12]}" if each["commit"] else ""
        print_line(
            " ".join([f"  Published by {each['published_by']}{commit}.", *each["why"], each["who_can"]]).rstrip()
        )
        for gate in each["gates"]:
            print_line(f"  {gate['gate']}: {gate['status']}. {gate['summary']}".rstrip())
        secrets = [f"It can read the secrets {', '.join(each['secrets'])}."] if each["secrets"] else []
        for note in (*each["changes"], *secrets, *each["warnings"]):
            print_line(f"  {note}", "warning")
    if report["more"]:
        print_line(f"{report['more']:,} more are shown once these are dealt with.")


def print_diffs(report: dict[str, Any]) -> None:
    for file in report["files"]:
        skills = file["skills"][0] if len(file["skills"]) == 1 else f"{len(file['skills']):,} skills"
        if file["lock"] and file["diff"]:
            print_line(f"--- {file['path']} ({skills}): a lock file, whose diff --json gives")
            continue
        omitted = f": no diff, {file['omitted']}" if file["omitted"] else ""
        print_line(f"--- {file['path']} ({skills}){omitted}")
        for line in file["diff"].split("\n")[:-1]:
            print_line(line, {"+": "published", "-": "refused"}.get(line[:1], "unchanged"))
