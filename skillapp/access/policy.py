"""The console-wide choices that an admin makes."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Field

from skillapp.config.shares import Share
from skillapp.execution.network_guard import Proxy

PROXY_ADDRESS = re.compile(
    r"(?P<scheme>https?://)(?:(?P<user>[^\s:@/]+):\$\{secrets\.(?P<secret>\w+)\}@)?"
    r"(?P<host>[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(?P<port>:[0-9]{1,5})?/?"
)


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    strict_lint: bool = False
    """Lint warnings refuse a version."""
    required_gates: tuple[str, ...] = ()
    """The gates that a version must pass before it is activated or gray-released."""
    second_person: bool = False
    """Whoever published a version cannot activate it, release it or give it secrets. A first version waits too."""
    minimum_cases: int = Field(default=0, ge=0, le=1000)
    """The fewest test cases that pass the errors gate."""
    replay_max_changed: Share = 0.0
    """The largest share of replayed calls whose result may change, for the replay gate."""
    replay_calls: int = Field(default=100, ge=1, le=1000)
    """How many of stable's last calls the replay gate runs."""
    replay_ignore: tuple[str, ...] = ()
    """The only fields that the replay gate ignores."""
    allow_builds: bool = False
    """Requirements may be built from source, which runs their code."""
    allowed_hosts: tuple[str, ...] = ()
    """The only hosts that outgoing requests may go to. Empty allows any."""
    proxy: str = ""
    """The proxy for remote skills and webhooks: `http://HOST:PORT`, or `http://USER:${secrets.NAME}@HOST:PORT`."""
    proxy_bypass: tuple[str, ...] = ()
    """The hosts that are reached without the proxy."""
    public_index: bool = False
    """Anyone may read the public instruction skills at /.well-known/agent-skills."""
    catch_all: str = ""
    """The skill that is offered when no other fits."""
    samples_removed: bool = False
    """The bundled samples are not published when the console starts."""

    def outgoing_proxy(self, secrets: Mapping[str, str]) -> Proxy | None:
        if not (found := PROXY_ADDRESS.fullmatch(self.proxy)):
            return None
        # Without its password the proxy refuses, which is better than going round it.
        credentials = (unquote(found["user"]), secrets.get(found["secret"], "").strip()) if found["user"] else None
        return Proxy(found["scheme"] + found["host"] + (found["port"] or ""), credentials, self.proxy_bypass)

    @property
    def proxy_secrets(self) -> list[str]:
        found = PROXY_ADDRESS.fullmatch(self.proxy)
        return [found["secret"]] if found and found["secret"] else []
