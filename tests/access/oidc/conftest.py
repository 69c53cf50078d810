from tests.access.oidc.providers import provider, provider_process  # noqa: F401
