import re
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from skillapp.access.actor import Role
from skillapp.access.oidc.options import require_whole_settings
from skillapp.access.teams import set_member
from skillapp.access.users import change_user, set_password, setup_token
from skillapp.errors import Refusal
from skillapp.models.access import AuditEntry, User
from tests.access.oidc.providers import configure, mapped
from tests.console import ADMIN, PASSWORD


def begin(browser, then="", **options):
    return browser.get("/sign-in/oidc/", {"next": then}, **options)["Location"]


@pytest.fixture
def sign_in(provider):
    def as_person(subject, then=""):
        browser = Client()
        browser.reply = browser.get(provider.answer(begin(browser, then), subject))
        return browser

    return as_person


def roles_of(name):
    user = User.objects.get(username=name)
    return user.role, dict(user.memberships.values_list("team", "role"))


def test_each_sign_in_applies_the_map_and_is_audited(provider, console, sign_in):
    console.team("billing")
    mapped("staff", "viewer")
    mapped("billing", "author", team="billing")
    mapped("billing-leads", "operator", team="billing")
    mapped("staff", "agent")
    provider.person("s1", preferred_username="ana", groups=["billing-leads", "staff", "billing", "other"])
    first = sign_in("s1", "/calls/?outcome=fault")
    assert first.reply["Location"] == "/calls/?outcome=fault"
    assert roles_of("ana") == ("viewer", {"billing": "operator"})
    assert abs(Session.objects.get().expire_date - timezone.now() - timedelta(hours=8)) < timedelta(minutes=5)

    provider.person("s1", preferred_username="renamed", groups="billing")
    sign_in("s1")
    sign_in("s1")
    assert roles_of("ana") == ("", {"billing": "author"})
    entries = AuditEntry.objects.filter(subject="ana").order_by("pk")
    assert [entry.action for entry in entries] == ["user.create", "user.roles", "user.roles"]
    assert entries[2].before == {"role": "viewer", "teams": {"billing": "operator"}}

    provider.person("s1", groups=["<other>"])
    refused = sign_in("s1").reply
    assert refused.status_code == 403
    assert "Your groups are: &lt;other&gt;." in refused.text
    assert roles_of("ana") == ("", {})
    assert first.get("/skills/")["Location"].startswith("/sign-in/")


def test_a_name_or_an_address_that_is_taken_gives_no_account_away(provider, console, sign_in):
    mapped("staff", "viewer")
    console.user("admin")
    console.key(name="admin-2")
    for subject, claims in {
        "a": {"preferred_username": "Admin"},
        "b": {"email": "ana@example.com"},
        "c": {"email": "ana@example.com"},
        "d": {"name": "system"},
        "auth|e f": {},
    }.items():
        provider.person(subject, groups=["staff"], **claims)
        assert sign_in(subject).get("/keys/").status_code == 403
    assert dict(User.objects.exclude(identity=None).values_list("identity__subject", "username")) == {
        "a": "Admin-3",
        "b": "ana@example.com",
        "c": "ana@example.com-2",
        "d": "system-2",
        "auth|e f": "auth-e-f",
    }


def test_a_stranger_and_a_deactivated_user_stay_out(provider, console, sign_in, monkeypatch):
    mapped("staff", "viewer")
    provider.person("ana", realm={"roles": ["staff"]})
    assert "sent no claim named groups" in sign_in("ana").reply.text
    assert not User.objects.exists()
    configure(monkeypatch, oidc_groups_claim="realm.roles")
    assert sign_in("ana").get("/skills/").status_code == 200
    change_user("ana", actor=ADMIN, active=False)
    browser = sign_in("ana")
    assert "The account ana is deactivated" in browser.reply.text
    assert browser.get("/skills/").status_code == 302


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(provider, console, sign_in):
    mapped("staff", "viewer")
    provider.person("ana", groups=["staff"])
    mine, other = Client(), Client()
    asked = begin(mine, "/skills/")
    assert parse_qs(urlsplit(asked).query)["code_challenge_method"] == ["S256"]
    second_tab = begin(mine, "/calls/")
    begin(other)
    back = provider.answer(asked, "ana")
    assert "began in another browser" in other.get(back).text
    assert other.get("/sign-in/oidc/callback/", {"state": "\n;é"}).status_code == 400

    swapped = provider.answer(re.sub(r"nonce=[^&]+", "nonce=another", begin(other)), "ana")
    assert "cannot be trusted" in other.get(swapped).text
    assert "cannot be trusted" in other.get(provider.answer(begin(other), "ana").replace("iss=http", "iss=other")).text
    assert "invalid_grant" in other.get(re.sub(r"code=[^&]+", "code=x", provider.answer(begin(other), "ana"))).text
    assert "It said: access_denied" in other.get(provider.answer(begin(other), "")).text
    assert other.get("/skills/").status_code == 302

    assert mine.get(back)["Location"] == "/skills/"
    assert mine.get(provider.answer(second_tab, "ana"))["Location"] == "/calls/"
    assert mine.get(back)["Location"] == "/"
    for elsewhere in ("https://example.com/", "//example.com", "/\\example.com", "/\t/example.com", "javascript:x"):
        assert sign_in("ana", elsewhere).reply["Location"] == "/"


@pytest.mark.parametrize("is_public", [False, True])
def test_groups_that_are_only_in_the_user_information_are_read(provider, console, sign_in, monkeypatch, is_public):
    if is_public:
        configure(monkeypatch, oidc_client_secret="")
        provider.register(token_endpoint_auth_method="none")
    mapped("support", "operator")
    provider.person("s1", preferred_username="ana", groups=["support"])
    provider.change(only_in_userinfo=True)
    assert sign_in("s1").get("/skills/").status_code == 200
    assert "/me" in provider.requests()
    assert roles_of("ana") == ("operator", {})


def test_behind_a_proxy_the_provider_is_given_the_public_address(provider, console, settings):
    mapped("staff", "viewer")
    provider.person("ana", groups=["staff"])
    settings.PUBLIC_URL, settings.SESSION_COOKIE_SECURE = "https://skills.example.com", True
    settings.ALLOWED_HOSTS = ["skills.example.com", "testserver"]
    assert begin(Client()).startswith("https://skills.example.com/sign-in/oidc/?")
    browser = Client(headers={"Host": "skills.example.com"})
    back = provider.answer(begin(browser), "ana")
    assert back.startswith("https://skills.example.com/sign-in/oidc/callback/?")
    assert [(each["secure"], each["httponly"]) for each in browser.cookies.values()] == [(True, True)]
    assert browser.get(back)["Location"] == "/"


def test_the_roles_of_the_providers_users_cannot_be_edited_by_hand(provider, console, sign_in):
    console.team("billing")
    mapped("staff", "viewer")
    provider.person("ana", groups=["staff"])
    assert "Change password" not in sign_in("ana").get("/skills/").text
    for edit in (
        lambda: change_user("ana", actor=ADMIN, role=Role.ADMIN),
        lambda: set_member("billing", User.objects.get(), Role.ADMIN, actor=ADMIN),
        lambda: set_password("ana", PASSWORD, actor=ADMIN),
    ):
        with pytest.raises(Refusal, match="through the identity provider"):
            edit()
    page = console.pages().get("/users/").text
    assert page.count("Single sign-on") == 1
    assert "?user=ana" not in page
    assert "Role of ana" not in page
    listed = console.api().get("/users").json()["items"]
    assert {user["name"]: user["from_provider"] for user in listed} == {"admin": False, "ana": True}


def test_without_passwords_the_command_line_recovers_an_admin(provider, console, sign_in, monkeypatch):
    old_setup_link = f"/setup/{setup_token()}/"
    earlier = console.pages("viewer")
    mapped("admins", "admin")
    provider.person("ana", groups=["admins"])
    assert sign_in("ana").get("/users/").status_code == 200
    provider.person("ana", groups=[])
    assert sign_in("ana").reply.status_code == 403
    assert roles_of("ana") == ("", {})
    assert Client().get(old_setup_link).status_code == 404

    configure(monkeypatch, passwords="false")
    browser = Client()
    assert 'type="password"' not in browser.get("/sign-in/").text
    assert browser.post("/sign-in/", {"username": "viewer", "password": PASSWORD}).status_code == 403
    assert earlier.get("/skills/").status_code == 302

    provider.stop()
    link = re.search(r"/recover/\S+", console.command("user", "recover", "rescue").stdout)[0]
    assert "Sign in as rescue" in browser.get(link).text
    assert browser.post(link[:-2] + "/").status_code == 404
    browser.post(link)
    assert browser.get("/users/").status_code == 200
    assert Client().post(link).status_code == 404


def test_a_console_with_no_issuer_shows_none_of_this(console):
    admin = console.pages()
    assert "single sign-on" not in Client().get("/sign-in/").text
    assert "group-map" not in admin.get("/users/").text
    for address in ("/sign-in/oidc/", "/group-map/", "/.well-known/oauth-protected-resource"):
        assert admin.get(address).status_code == 404
    assert console.api(None).get("/skills").headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"passwords": "false"}, "nobody could sign in"),
        ({"oidc_audience": "a"}, "OIDC_ISSUER is not"),
        ({"oidc_issuer": "https://id.example.com"}, "does nothing by itself"),
        ({"oidc_issuer": "id.example.com", "oidc_client_id": "c"}, "must be the provider's issuer"),
    ],
)
def test_half_of_the_settings_is_refused_by_name(monkeypatch, settings, said):
    configure(monkeypatch, **settings)
    with pytest.raises(Refusal, match=said):
        require_whole_settings()
