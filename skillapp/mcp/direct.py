"""Recognises a well-formed `tools/call`, to be answered without the SDK, whose transport costs more than the call.

Whatever is not exactly that goes to the SDK, which owns negotiation and every error of the protocol.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from skillapp.mcp.request import InvalidParams, Json

SERVER_NAME = "skill-console"
_HANDSHAKE_REVISIONS = frozenset({b"2025-03-26", b"2025-06-18", b"2025-11-25"})
_STATELESS_REVISION = "2026-07-28"
_RESERVED = "io.modelcontextprotocol/"
_MESSAGE_KEYS = frozenset({"jsonrpc", "id", "method", "params"})
_PARAMS_KEYS = frozenset({"name", "arguments", "_meta"})


@dataclass(slots=True)
class DirectCall:
    id: int | str
    name: str
    arguments: Json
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
    if _headers_agree(name, meta, headers) if stateless else f"{_RESERVED}protocolVersion" not in meta:
        return DirectCall(message["id"], name, arguments, meta, stateless)
    return None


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
    return revision_of(headers) >= _STATELESS_REVISION.encode()


def speaks_json(headers: Mapping[bytes, bytes]) -> bool:
    accepted = headers.get(b"accept", b"")
    return headers.get(b"content-type", b"").startswith(b"application/json") and b"application/json" in accepted


def _headers_agree(name: str, meta: Json, headers: Mapping[bytes, bytes]) -> bool:
    """A gateway may have let the request through on its headers alone."""
    return (
        headers[b"mcp-protocol-version"] == _STATELESS_REVISION.encode()
        and meta.get(f"{_RESERVED}protocolVersion") == _STATELESS_REVISION
        and isinstance(meta.get(f"{_RESERVED}clientCapabilities"), dict)
        and headers.get(b"mcp-method") == b"tools/call"
        and headers.get(b"mcp-name", b"").decode("latin-1") == name
    )
