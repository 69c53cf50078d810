"""What the settings turn on."""

from skillapp.config.settings import read_settings
from skillapp.errors import Refusal


def sign_in_is_on() -> bool:
    settings = read_settings()
    return bool(settings.oidc_issuer and settings.oidc_client_id)


def tokens_are_on() -> bool:
    settings = read_settings()
    return bool(settings.oidc_issuer and settings.oidc_audience)


def require_whole_settings() -> None:
    """A server refuses to start on half of these settings, which would lock people out or silently do nothing."""
    settings = read_settings()
    if not settings.passwords and not sign_in_is_on():
        hint = "Set SKILL_CONSOLE_OIDC_ISSUER and SKILL_CONSOLE_OIDC_CLIENT_ID, or leave passwords on."
        raise Refusal("SKILL_CONSOLE_PASSWORDS is off, so nobody could sign in.", hint=hint)
    if settings.oidc_issuer and not (settings.oidc_client_id or settings.oidc_audience):
        hint = "Set SKILL_CONSOLE_OIDC_CLIENT_ID for sign-in, or SKILL_CONSOLE_OIDC_AUDIENCE for access tokens."
        raise Refusal("SKILL_CONSOLE_OIDC_ISSUER does nothing by itself.", hint=hint)
    if not settings.oidc_issuer and (settings.oidc_client_id or settings.oidc_audience):
        name = "CLIENT_ID" if settings.oidc_client_id else "AUDIENCE"
        raise Refusal(f"SKILL_CONSOLE_OIDC_{name} is set, but SKILL_CONSOLE_OIDC_ISSUER is not.", hint="Set both.")
    _ = settings.oidc_session_minutes  # reading it refuses a bad value
