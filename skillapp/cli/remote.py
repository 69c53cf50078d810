"""The console that a command works on: the home folder, or the one at `--url`.

A command is written once. It names the operation and the route that calls it, and gets the same JSON from either:

    def here(actor: Actor) -> Any:
        from skillapp.access.teams import create_team

        return create_team(name, actor=actor)

    team = connect(url, key).perform(here, "POST", "/teams", expect="name", json={"name": name})
"""

import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import monotonic, sleep
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import quote

import typer

from skillapp.access.actor import Actor
from skillapp.cli.home import open_home
from skillapp.cli.output import stderr
from skillapp.errors import Refusal, Unavailable

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")


def _given_url(context: typer.Context, parameter: typer.CallbackParam, url: str) -> str:
    """A job whose variable for the address is unset would otherwise succeed, on a home folder of its own."""
    source = context.get_parameter_source(parameter.name or "")
    if not url and context.params.get("key") and source is not None and source.name == "COMMANDLINE":
        raise typer.BadParameter("It is empty, though there is a key. Leave it out to work on the home folder.")
    return url


# No environment variable gives the address, because it would redirect commands that were meant for the home folder.
Url = Annotated[
    str, typer.Option(callback=_given_url, help="Work on this console, instead of the home folder.", show_default=False)
]
Key = Annotated[
    str, typer.Option(envvar="SKILL_CONSOLE_KEY", is_eager=True, help="An API key for --url.", show_default=False)
]

_GATEWAY_STATUSES = (502, 503, 504)
_OUTAGE_SECONDS = 300
_RETRY_SECONDS = 1


def connect(url: str, key: str) -> "HomeConsole | RemoteConsole":
    return RemoteConsole(url, key) if url else HomeConsole()


def route(*segments: str | int) -> str:
    """Joins a route, as in `route("skills", name, "enable")`. A name stays one segment, whatever it holds."""
    quoted = (quote(str(segment), safe="", errors="replace") for segment in segments)
    return "".join(f"/{segment if segment.strip('.') else segment.replace('.', '%2E')}" for segment in quoted)


def through_outage(ask: Callable[[], T], deadline: float | None = None) -> T:
    """Asks again while the console cannot answer, as during a restart. Asking twice must be harmless."""
    give_up, told = min(monotonic() + _OUTAGE_SECONDS, deadline or float("inf")), False
    while True:
        try:
            return ask()
        except Unavailable as error:
            if monotonic() >= give_up:
                raise
            if not told:
                stderr.print(f"{error.message} Trying again.", style="yellow")
            told = True
        sleep(_RETRY_SECONDS)


class HomeConsole:
    options = ""
    """What a suggested command needs to reach the same console."""

    def __init__(self) -> None:
        self.actor = open_home()

    @property
    def url(self) -> str:
        """Where its pages are, or "" if no setting says."""
        from skillapp.config.settings import read_settings

        return read_settings().url.rstrip("/")

    def perform(self, here: Callable[[Actor], Any], method: str, route: str, *, expect: str, **request: Any) -> Any:
        """Returns what `here` returns, as JSON. `expect` is a field of the route's reply, or "" if it has no body."""
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(here(self.actor))

    def items(self, here: Callable[[Actor], Iterable[Any]], route: str, **params: Any) -> list[Any]:
        """Returns a whole list, as JSON."""
        return list(self.perform(lambda actor: list(here(actor)), "GET", route, expect="items"))

    def download(self, here: Callable[[Actor], Iterable[bytes]], route: str, **params: Any) -> Iterator[bytes]:
        """Returns a file's chunks. A refusal is raised before the first is asked for."""
        return iter(here(self.actor))


class RemoteConsole:
    def __init__(self, url: str, key: str) -> None:
        if not key.strip():
            raise typer.BadParameter("--url needs --key, or SKILL_CONSOLE_KEY.")
        import httpx2

        self.url = url.rstrip("/").removesuffix("/api/v1")
        self.options = f" --url {shlex.quote(self.url)}"
        self._base = f"{self.url}/api/v1"
        self._key = key.strip()
        self._client = httpx2.Client(timeout=httpx2.Timeout(3600, connect=30))

    def perform(self, here: Callable[[Actor], Any], method: str, route: str, *, expect: str, **request: Any) -> Any:
        return self.ask(method, route, expect=expect, **request)

    def items(self, here: Callable[[Actor], Iterable[Any]], route: str, **params: Any) -> list[Any]:
        found, params = [], params | {"limit": 1000}
        while True:
            page = self.ask("GET", route, expect="items", params=params)
            found += page["items"]
            if not page["next"]:
                return found
            params["cursor"] = page["next"]

    def download(self, here: Callable[[Actor], Iterable[bytes]], route: str, **params: Any) -> Iterator[bytes]:
        return self.stream(route, **params)

    def stream(self, route: str, **params: Any) -> Iterator[bytes]:
        with self._reaching():
            request = self._client.build_request("GET", self._base + route, params=params, headers=self._headers({}))
            response = self._client.send(request, stream=True)
            if not response.is_success:
                response.read()
                raise self._refusal(response, route)
        return self._chunks(response)

    def ask(self, method: str, route: str, *, expect: str, **request: Any) -> dict[str, Any]:
        """Returns the reply, which must have the field `expect`. The console's refusal is raised as a `Refusal`."""
        with self._reaching():
            headers = self._headers(request.pop("headers", {}))
            response = self._client.request(method, self._base + route, headers=headers, **request)
        if not expect and response.status_code == 204:
            return {}
        try:
            if response.is_success and expect in (reply := response.json()):
                return dict(reply)
        except (ValueError, TypeError):
            pass
        raise self._refusal(response, route)

    def _headers(self, others: dict[str, str]) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._key}"} | others

    def _chunks(self, response: "httpx2.Response") -> Iterator[bytes]:
        try:
            with self._reaching():
                yield from response.iter_bytes()
        finally:
            response.close()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        import httpx2

        try:
            yield
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            may_pass = isinstance(error, httpx2.NetworkError | httpx2.TimeoutException | httpx2.RemoteProtocolError)
            cause = str(error).replace(self._key, "…").rstrip(".")
            message = f"{self._base} cannot be reached: {cause}."
            raise (Unavailable if may_pass else Refusal)(message, hint="Check --url and --key.") from None

    def _refusal(self, response: "httpx2.Response", route: str) -> Refusal:
        """It is `Unavailable` when asking again may help."""
        kind = Unavailable if response.status_code in _GATEWAY_STATUSES else Refusal
        try:
            error = response.json()["error"]
            return kind(error["message"], code=error["code"], hint=error["hint"], fields=error.get("fields"))
        except (ValueError, LookupError, TypeError):
            message = f"{self._base}{route} answered {response.status_code}, and not as a Skill Console does."
            return kind(message, hint="Check --url.")


Console = HomeConsole | RemoteConsole
