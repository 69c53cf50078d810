import pytest

from skillapp.access.oidc.claims import groups_in, is_access_token


@pytest.mark.parametrize(
    ("claims", "path", "groups"),
    [
        ({"groups": ["a", 7, None, {"b": 1}, "", True]}, "groups", {"a", "7"}),
        ({"groups": "cn=Domain Users,dc=example"}, "groups", {"cn=Domain Users,dc=example"}),
        ({"groups": []}, "groups", set()),
        ({"roles": {"a": {}, "b": {}}}, "roles", {"a", "b"}),
        ({"https://example.com/groups": ["a"]}, "https://example.com/groups", {"a"}),
        ({"access": {"my": {}, "my.app": {"roles": ["a"]}}}, "access.my.app.roles", {"a"}),
        ({"access": ["roles"]}, "access.roles", None),
        ({"groups": None}, "groups", None),
    ],
)
def test_groups_are_read_in_each_shape(claims, path, groups):
    assert groups_in(claims, path) == groups


@pytest.mark.parametrize(
    ("kind", "claims", "is_access"),
    [
        ("application/AT+JWT", {"aud": "console"}, True),
        ("logout+jwt", {"aud": "api"}, False),
        ("JWT", {"aud": "api"}, True),
        ("JWT", {"aud": "api", "nonce": "n"}, False),
        ("JWT", {"aud": "console", "typ": "Bearer", "nonce": "n"}, True),
        ("JWT", {"aud": "api", "typ": "ID"}, False),
        ("JWT", {"aud": "api", "token_use": "id"}, False),
        ("JWT", {"aud": ["api", "console"]}, False),
        ("JWT", {"aud": ["api", "desktop"], "azp": "desktop"}, False),
        ("JWT", {"aud": "console", "scp": "skills"}, True),
    ],
)
def test_an_access_token_is_told_from_an_id_token(kind, claims, is_access):
    assert is_access_token({"typ": kind}, claims, "console") is is_access
