"""Explains why an MCP session failed, from the SDK's error and from what the transport saw."""

import re
import ssl
from collections.abc import Iterator

import httpx2
from mcp import MCPError
from mcp.types import CONNECTION_CLOSED, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, DiscoverResult

from skillapp.config.limits import Limits
from skillapp.config.message import Message, joined
from skillapp.execution.attempt import Ending, Reply
from skillapp.execution.http_client import BodyTooLarge, UnreadableBody
from skillapp.execution.network_guard import Barred
from skillapp.kinds.http.client import broken_off
from skillapp.kinds.http.response import read_failure, too_large
from skillapp.kinds.mcp.sessions import Session
from skillapp.kinds.mcp.transport import Exchange
from skillapp.spec.schema.formatting import shortened

REFRESH = Message("An author should refresh the import.")
_CHECK_URL = Message("Check the URL. The server must speak Streamable HTTP, often at /mcp, or SSE, often at /sse.")
_SEND_TOKEN = Message(
    "Keep a token as a secret, and send it in a header such as Authorization: Bearer ${{secrets.NAME}}."
)
# The SDK makes errors with these codes itself, when a reply is not MCP or never comes.
_MADE_BY_THE_SDK = (CONNECTION_CLOSED, INVALID_REQUEST, PARSE_ERROR)
_WANTS_A_HANDSHAKE = re.compile(r"session.?id|protocol.?version|not initialized", re.IGNORECASE)
_HUNG_UP = (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError)
_PASSING_STATUSES = (401, 429, 502, 503, 504)


class SessionFailed(Exception):
    def __init__(self, reply: Reply, way_out: str = "", *, cause: str = "", misaddressed: bool = False) -> None:
        super().__init__(reply.message)
        self.reply = reply
        self.cause = cause or reply.message
        self.way_out = way_out or reply.hint
        """Tells the person who gave the URL what to do. The reply's own hint is for a caller."""
        self.misaddressed = misaddressed
        """The server may well answer at an address close to this one."""
        self.wants_credentials = False
        self.expired = False
        """The session was gone and nothing ran, so the same can be tried in a new one."""


def explain(error: BaseException, exchange: Exchange, limits: Limits) -> SessionFailed:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(exchange.error, BodyTooLarge) or (isinstance(error, httpx2.SSEError) and exchange.call_sent):
        return SessionFailed(too_large(limits), Message("The server must send less in one reply."))
    if isinstance(exchange.error, Barred | UnreadableBody):
        return SessionFailed(broken_off(exchange.error, sent=exchange.call_sent))
    failure = (
        SessionFailed(_during_the_call(error, exchange)) if exchange.call_sent else _before_the_call(error, exchange)
    )
    cause = exchange.error or error
    failure.reply.detail = shortened(f"{type(cause).__name__}: {cause}", 4000)
    failure.wants_credentials = exchange.status in (400, 401, 403)
    failure.reply.unauthorized = exchange.status == 401 and not exchange.call_accepted
    return failure


def session_expired(error: BaseException, exchange: Exchange, session: Session) -> bool:
    """Says whether the server turned the request away, unread, because it has restarted or dropped the session."""
    if session.client is None:
        # A server that has restarted has closed the pooled connections, and may have changed its transport.
        refused = session.opener.status in (400, 404, 405) or isinstance(session.opener.error, _HUNG_UP)
        return refused and session.protocol != "auto"
    if exchange.call_accepted or isinstance(error, TimeoutError):
        return False
    if isinstance(session.protocol, DiscoverResult):
        # In this revision a tool's own error may come with the status 400 too.
        is_own = isinstance(error, MCPError) and error.code == INVALID_PARAMS
        return exchange.status == 400 and not is_own and bool(_WANTS_A_HANDSHAKE.search(str(error)))
    if not session.usable and not exchange.call_sent:
        return True
    # The protocol says 404. Servers that follow the TypeScript SDK's examples say 400.
    return exchange is not session.opener and exchange.status in ((400, 404) if session.stateful else (400,))


def ends_session(error: BaseException, exchange: Exchange, session: Session) -> bool:
    """A slow tool, a broken connection or a busy server does not cost an end user the state of their session."""
    if session.client is None:
        return session.opened.is_set()
    if session.protocol == "sse" and isinstance(error, TimeoutError):
        # Nothing tells a slow tool from a stream that has died without a word.
        return True
    return exchange.status >= 300 and exchange.status not in _PASSING_STATUSES


def _during_the_call(error: BaseException, exchange: Exchange) -> Reply:
    if exchange.error or isinstance(error, TimeoutError):
        return broken_off(exchange.error or error, sent=True)
    said = shortened(str(error), 1000)
    if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
        # The arguments passed the skill's schema, so the tool has changed or gone: the skill's fault.
        return Reply(
            Ending.CRASHED, message=Message("The MCP server rejected the call: {said}", said=said), hint=REFRESH
        )
    if 300 <= exchange.status < 400:
        return Reply(Ending.CRASHED, message=_refused(exchange).reply.message)
    if exchange.status >= 400:
        reply = read_failure(exchange.status, exchange.headers, b"")
        if reply.ending is Ending.FAILED and not reply.retryable:
            # A tool declines in its result. A 4xx here is about the session or the URL.
            reply.ending, reply.code = Ending.CRASHED, ""
        return reply
    if isinstance(error, MCPError) and error.code not in _MADE_BY_THE_SDK:
        return Reply(Ending.CRASHED, message=Message("The MCP server answered with an error: {said}", said=said))
    return Reply(Ending.CRASHED, message=Message("The MCP server did not give a usable answer."))


def _before_the_call(error: BaseException, exchange: Exchange) -> SessionFailed:
    if exchange.error and not isinstance(exchange.error, TimeoutError):
        return _no_response(exchange.error)
    if exchange.error or isinstance(error, TimeoutError):
        message = Message("The MCP server did not answer in time.")
        return _failed(message, Message("Check that it runs, and that no firewall hides it."))
    if exchange.status >= 300:
        return _refused(exchange)
    kind = exchange.headers.get("content-type", "").lower()
    if "html" in kind:
        way_out = joined(Message("Give the URL of the MCP endpoint, often /mcp. Is it a sign-in page?"), _SEND_TOKEN)
        return _failed(Message("The URL gives a web page, not an MCP server."), way_out, misaddressed=True)
    if isinstance(error, MCPError) and error.code == METHOD_NOT_FOUND:
        message = Message("The server offers no MCP tools.")
        return _failed(message, Message("Only tools are imported, not prompts or resources."))
    if isinstance(error, MCPError) and error.code not in _MADE_BY_THE_SDK:
        said = shortened(str(error), 1000)
        message = Message('The MCP server answered with the error {code}, "{said}".', code=error.code, said=said)
        return _failed(message, Message("Its own log may say more."))
    message = Message("The answer from the URL is not MCP that the console can read.")
    return _failed(message, _CHECK_URL, misaddressed=True)


def _no_response(error: BaseException) -> SessionFailed:
    if isinstance(error, httpx2.ProxyError):
        reply = broken_off(error, sent=False)
        return SessionFailed(reply, Message("An admin can check the outgoing proxy in Settings."))
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            way_out = Message(
                "Use the host name on the certificate. SSL_CERT_FILE names a private certificate authority."
            )
            message = Message(
                "The MCP server's certificate is not trusted: {cause}.", cause=cause.verify_message.rstrip(".")
            )
            return _failed(message, way_out)
    if isinstance(error, httpx2.ConnectError) and any(isinstance(cause, ssl.SSLError) for cause in causes):
        message = Message("The MCP server does not speak TLS on that port.")
        return _failed(message, Message("Check the port, or use http:// for it."))
    if isinstance(error, _HUNG_UP):
        way_out = Message("Check the port. If the server expects TLS there, begin the URL with https://.")
        return _failed(Message("The MCP server closed the connection without an answer."), way_out, misaddressed=True)
    if Message("could not be resolved") in str(error):
        return _failed(Message("The MCP server's host name could not be resolved."), Message("Check its spelling."))
    way_out = Message("Check the host and the port, and that the console's machine can reach them.")
    return _failed(Message("No connection to the MCP server could be made."), way_out, misaddressed=True)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _refused(exchange: Exchange) -> SessionFailed:
    if exchange.status < 400:
        way_out = joined(Message("If the server has moved there, use that URL. Is it a sign-in page?"), _SEND_TOKEN)
        target = shortened(exchange.location, 300) or "nowhere"
        message = Message(
            "The MCP server answered with status {status}, a redirect to {target}, which the console does not follow.",
            status=exchange.status,
            target=target,
        )
        return _failed(message, way_out, misaddressed=True)
    if exchange.status == 401 and "resource_metadata" in exchange.headers.get("www-authenticate", ""):
        way_out = joined(
            Message("The console does not sign in with OAuth as a person, only with client credentials."), _SEND_TOKEN
        )
        message = Message(
            "The MCP server answered with status {status}: it wants valid credentials from an OAuth sign-in.",
            status=exchange.status,
        )
        return _failed(message, way_out)
    if exchange.status in (401, 403, 407):
        way_out = joined(_SEND_TOKEN, Message("If you do, check that it is valid and has the rights."))
        message = Message(
            "The MCP server answered with status {status}: credentials are missing, or are not accepted.",
            status=exchange.status,
        )
        return _failed(message, way_out)
    if exchange.status == 421:
        message = Message(
            "The MCP server answered with status {status}: it does not accept that host name.", status=exchange.status
        )
        return _failed(message, Message("Add the name to the server's allowed hosts."))
    if exchange.status >= 500 or exchange.status == 429:
        failure = _failed(
            Message(
                "The MCP server answered with status {status}: it is busy or out of order.", status=exchange.status
            ),
            Message("Try again later, or read the server's log."),
        )
        failure.reply.retry_after = read_failure(exchange.status, exchange.headers, b"").retry_after
        return failure
    message = Message(
        "The MCP server answered with status {status}: it takes no MCP requests at that URL.", status=exchange.status
    )
    return _failed(message, _CHECK_URL, misaddressed=True)


def _failed(message: str, way_out: str, *, misaddressed: bool = False) -> SessionFailed:
    return SessionFailed(
        Reply(Ending.UNREACHABLE, message=str(message)), way_out, cause=message, misaddressed=misaddressed
    )
