"""Recognises the well-formed messages that every client sends, to be answered without the SDK.

Its transport costs more than a call, and its code takes a sixth of the server's memory. Whatever is not exactly one of
these messages goes to the SDK, which owns negotiation and every error of the protocol.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from skillapp.mcp.request import InvalidParams, Json

SERVER_NAME = "skill-console"
_HANDSHAKE_REVISIONS = frozenset({b"2024-11-05", b"2025-03-26", b"2025-06-18", b"2025-11-25"})
STATELESS_REVISION = "2026-07-28"
_RESERVED = "io.modelcontextprotocol/"
_MESSAGE_KEYS = frozenset({"jsonrpc", "id", "method", "params"})
_PARAMS_KEYS = frozenset({"name", "arguments", "_meta"})
_INITIALIZED: Json = {"jsonrpc": "2.0", "method": "notifications/initialized"}


@dataclass(slots=True)
class DirectRequest:
    id: int | str
    method: str
    params: Json
    meta: Json
    stateless: bool

    def reply(self, result: Json) -> Json:
        if self.stateless:
            result["resultType"] = "complete"
            result.setdefault("_meta", {})[f"{_RESERVED}serverInfo"] = server_info()
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def error(self, refusal: InvalidParams) -> Json:
        error = {"code": refusal.rpc_code, "message": refusal.text}
        return {"jsonrpc": "2.0", "id": self.id, "error": error}


@dataclass(slots=True)
class DirectCall(DirectRequest):
    name: str
    arguments: Json


@cache
def server_info() -> Json:
    return {"name": SERVER_NAME, "version": version(SERVER_NAME)}


def direct_call(message: Any, headers: Mapping[bytes, bytes]) -> DirectCall | None:
    if not (_is_tool_call(message) and speaks_json(headers)):
        return None
    params = message["params"]
    name, arguments, meta = params.get("name"), params.get("arguments", {}), params.get("_meta", {})
    if not (isinstance(name, str) and isinstance(arguments, dict) and isinstance(meta, dict)):
        return None
    stateless = revision_of(headers) not in _HANDSHAKE_REVISIONS
    if stateless and headers.get(b"mcp-name", b"").decode("latin-1") != name:
        return None
    if _headers_agree("tools/call", meta, headers, stateless):
        return DirectCall(message["id"], "tools/call", params, meta, stateless, name, arguments)
    return None


def direct_request(message: Any, headers: Mapping[bytes, bytes]) -> DirectRequest | None:
    """Recognises the requests with which a client connects and lists the tools."""
    if not (isinstance(message, dict) and message.keys() <= _MESSAGE_KEYS and speaks_json(headers)):
        return None
    method, params = message.get("method", ""), message.get("params", {})
    if not (message.get("jsonrpc") == "2.0" and type(message.get("id")) in (int, str) and isinstance(params, dict)):
        return None
    meta, stateless = params.get("_meta", {}), revision_of(headers) not in _HANDSHAKE_REVISIONS
    if _is_usual(method, params, stateless) and _headers_agree(method, meta, headers, stateless):
        return DirectRequest(message["id"], method, params, meta, stateless)
    return None


def is_initialized_notice(message: Any, headers: Mapping[bytes, bytes]) -> bool:
    is_notice = message in (_INITIALIZED, _INITIALIZED | {"params": {}})
    return is_notice and revision_of(headers) in _HANDSHAKE_REVISIONS and speaks_json(headers)


def is_about_session(method: str, headers: Mapping[bytes, bytes]) -> bool:
    """After `initialize`, clients ask for a session's stream, and at the end they delete the session."""
    return method in ("GET", "DELETE") and revision_of(headers) in _HANDSHAKE_REVISIONS


def _is_usual(method: str, params: Json, stateless: bool) -> bool:
    meta = params.get("_meta", {})
    if not (isinstance(meta, dict) and type(meta.get("progressToken", 0)) in (int, str)):
        return False
    match method, params:
        case "initialize", {
            "protocolVersion": str(revision),
            "capabilities": dict(),
            "clientInfo": {"name": str(), "version": str()},
        }:
            return not stateless and revision.isascii() and revision.encode() in _HANDSHAKE_REVISIONS
        case "tools/list", _:
            return isinstance(params.get("cursor", ""), str)
    return method == ("server/discover" if stateless else "ping")


def _is_tool_call(message: Any) -> bool:
    return (
        isinstance(message, dict)
        and message.keys() == _MESSAGE_KEYS
        and message["method"] == "tools/call"
        and message["jsonrpc"] == "2.0"
        and type(message["id"]) in (int, str)
        and isinstance(message["params"], dict)
        and message["params"].keys() <= _PARAMS_KEYS
    )


def revision_of(headers: Mapping[bytes, bytes]) -> bytes:
    """The header came after 2025-03-26, so a request without it is taken for one of that revision."""
    return headers.get(b"mcp-protocol-version", b"2025-03-26")


def is_stateless(headers: Mapping[bytes, bytes]) -> bool:
    """Says whether the request is of a revision that has no `initialize`."""
    return revision_of(headers) >= STATELESS_REVISION.encode()


def speaks_json(headers: Mapping[bytes, bytes]) -> bool:
    accepted = headers.get(b"accept", b"")
    return headers.get(b"content-type", b"").startswith(b"application/json") and b"application/json" in accepted


def _headers_agree(method: str, meta: Json, headers: Mapping[bytes, bytes], stateless: bool) -> bool:
    """A gateway may have let the request through on its headers alone."""
    if not stateless:
        return f"{_RESERVED}protocolVersion" not in meta
    return (
        headers[b"mcp-protocol-version"] == STATELESS_REVISION.encode()
        and meta.get(f"{_RESERVED}protocolVersion") == STATELESS_REVISION
        and isinstance(meta.get(f"{_RESERVED}clientCapabilities"), dict)
        and headers.get(b"mcp-method") == method.encode()
    )
