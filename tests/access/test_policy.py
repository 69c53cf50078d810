from skillapp.access.policy import Policy
from skillapp.access.policy_store import read_policy
from skillapp.web.access.policy_views import PolicyForm
from tests.console import skill_files
from tests.pages import form_values


def test_the_page_sets_every_part_of_the_policy_and_it_holds_at_once(console):
    console.publish()
    admin = console.pages()
    typed = dict.fromkeys(("strict_lint", "second_person", "allow_builds", "public_index", "samples_removed"), "on") | {
        "required_gates": ["errors", "description"],
        "minimum_cases": 2,
        "replay_max_changed": 0.05,
        "replay_calls": 200,
        "replay_ignore": "updated_at",
        "allowed_hosts": "API.example.com.\r\n\r\n*.example.org, [::1]",
        "proxy": "http://proxy.example.com:3128",
        "proxy_bypass": "localhost",
        "catch_all": " echo ",
    }
    assert typed.keys() == Policy.model_fields.keys() == PolicyForm.base_fields.keys() - {"reason"}
    admin.post("/settings/", form_values(admin.get("/settings/")) | typed)
    policy = console.runtime.snapshot.policy
    assert all(policy.model_dump().values())
    assert policy.allowed_hosts == ("api.example.com", "*.example.org", "::1")
    assert console.publish_files(skill_files("vague"))[0].status == "refused"

    admin.post("/settings/", form_values(admin.get("/settings/")) | {"required_gates": [], "strict_lint": []})
    assert read_policy() == policy.model_copy(update={"required_gates": (), "strict_lint": False})


def test_two_admins_who_change_different_settings_both_keep_theirs(console):
    admin = console.pages()
    opened = form_values(admin.get("/settings/"))
    admin.post("/settings/", opened | {"strict_lint": "on"})
    admin.post("/settings/", opened | {"minimum_cases": 3})
    assert read_policy() == Policy(strict_lint=True, minimum_cases=3)


def test_a_mistyped_catch_all_is_refused_at_its_field_in_the_words_of_the_pages(console):
    admin = console.pages()
    page = admin.post("/settings/", form_values(admin.get("/settings/")) | {"catch_all": "nothing"})
    assert page.context["form"].errors == {
        "catch_all": ["There is no skill named 'nothing'. Look for its name under Skills."]
    }


def test_one_bad_value_changes_nothing(console):
    console.publish()
    admin = console.api()
    for bad in (
        {"allowed_hosts": ["https://example.com/"]},
        {"allowed_hosts": ["example.com:443"]},
        {"required_gates": ["speed"]},
        {"catch_all": "nothing"},
        {"minimum_cases": -1},
        {"strict": True},
    ):
        assert admin.patch("/policy", json={"catch_all": "echo", "public_index": True} | bad).is_client_error, bad
    assert Policy(**admin.get("/policy").json()) == Policy()

    pages = console.pages()
    page = pages.post("/settings/", form_values(pages.get("/settings/")) | {"allowed_hosts": "https://example.com"})
    assert "no scheme, port or path" in page.text
    assert form_values(page)["allowed_hosts"][0].strip() == "https://example.com"
