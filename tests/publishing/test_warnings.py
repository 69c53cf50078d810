from skillapp.models.catalog import Version
from tests.console import skill_files
from tests.workflows.flows import flow, puppet, step


def test_an_unchanged_workflow_from_before_conditions_were_checked_is_told_of_one_that_misleads(console):
    puppet(console)
    steps = [step("a", when="${input.text}")]
    before = flow(console, steps).problems
    version = Version.objects.get(skill__name="flow")
    version.spec_json.pop("strict_conditions")
    version.spec_json["workflow"]["steps"][0]["if"] = "${!input.text}"
    version.save()
    again = flow(console, steps)
    assert again.status == "unchanged"
    assert [problem.level for problem in again.problems if problem not in before] == ["warning"]


def test_fields_that_belong_to_the_console_say_where_and_refuse_nothing(console):
    fields = {"owner": "ana", "team": "billing", "Alerts": [{"measure": "p95_ms"}], "rollout": {"percent": 5}}
    files = skill_files("notes", code=None, parameters=None, **fields)

    def warnings():
        [result] = console.publish_files(files, strict=True)
        return result.status, {problem.reason.split("`")[1]: problem.fix for problem in result.problems}

    status, fixes = warnings()
    assert (status, fixes.keys()) == ("published", fields.keys())
    assert "`alert_rules`" in fixes["Alerts"]
    assert "publish --rollout" in fixes["rollout"]
    Version.objects.update(warnings=[])  # as an earlier release stored it
    assert warnings() == ("unchanged", fixes)
