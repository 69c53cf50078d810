"""HTTP connections behind the address guard, and replies read within a limit.

This imports httpx2, so import it where it is first used.
"""

import asyncio
import socket
import ssl
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import httpcore2
import httpx2

from skillapp.config.message import Message
from skillapp.execution.network_guard import Barred, Proxy, address_refusal, host_refusal
from skillapp.execution.tcp_stream import TcpStream

USER_AGENT = "skill-console"
# Under the five seconds after which common servers close an idle connection: a request sent as one closes is lost.
_POOL: dict[str, Any] = {"max_connections": None, "max_keepalive_connections": 64, "keepalive_expiry": 4}
_INFLATED_AT_ONCE = 1 << 18
_SECONDS_PER_ADDRESS = 2
_SECONDS_TO_RESOLVE = 0.5

_Trace = Callable[[str, dict[str, Any]], Awaitable[None]]


class BodyTooLarge(Exception):
    """A reply is past its limit, as sent or unpacked."""


class UnreadableBody(Exception):
    """A reply is compressed in a way that was not asked for, or badly."""


class _GuardedNetwork(httpcore2.AsyncNetworkBackend):
    """Resolves a name once and connects to the address that was checked, so a second answer cannot differ."""

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *more: Any, **options: Any
    ) -> httpcore2.AsyncNetworkStream:
        addresses = await _resolve(host, port, timeout)
        _require_permitted(host, addresses)
        for address in addresses[:-1]:
            try:
                return await TcpStream.connect(address, port, _SECONDS_PER_ADDRESS)
            except Exception:
                continue
        return await TcpStream.connect(addresses[-1], port, timeout)


def _require_permitted(host: str, addresses: list[str]) -> None:
    if refusal := next(filter(None, map(address_refusal, addresses)), ""):
        raise Barred(Message("The console does not connect to {host}: {refusal}.", host=host, refusal=refusal))


async def _resolve(host: str, port: int, timeout: float | None) -> list[str]:
    try:
        async with asyncio.timeout(timeout):
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise httpx2.ConnectError(Message("the name {host} could not be resolved", host=host)) from error
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


@cache
def tls_context() -> ssl.SSLContext:
    """Loading the trusted certificates is slow, so it is done once. `SSL_CERT_FILE` replaces them."""
    return httpx2.create_ssl_context()


def guarded_transport(proxy: Proxy | None = None) -> httpx2.AsyncBaseTransport:
    """Returns a pool of connections that are all made through the address guard."""
    return _ProxiedTransport(proxy) if proxy else _Transport()


class _Transport(httpx2.AsyncBaseTransport):
    """Sends requests through a guarded pool. httpx2's own transport takes neither a pool nor a network backend."""

    def __init__(self, proxy: httpcore2.Proxy | None = None) -> None:
        self._pool = httpcore2.AsyncConnectionPool(tls_context(), proxy, network_backend=_GuardedNetwork(), **_POOL)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        outgoing = httpcore2.Request(
            request.method,
            httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path),
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        with _httpx_errors():
            reply = await self._pool.handle_async_request(outgoing)
        return httpx2.Response(reply.status, headers=reply.headers, stream=_Body(reply), extensions=reply.extensions)

    async def aclose(self) -> None:
        await self._pool.aclose()


class _ProxiedTransport(httpx2.AsyncBaseTransport):
    def __init__(self, proxy: Proxy) -> None:
        auth = proxy.credentials and (proxy.credentials[0].encode(), proxy.credentials[1].encode())
        tls = tls_context() if proxy.url.startswith("https:") else None
        self._proxy, self._direct = proxy, _Transport()
        self._proxied = _Transport(httpcore2.Proxy(proxy.url, auth, ssl_context=tls))
        self._checked: set[str] = set()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        host = request.url.host
        if not self._proxy.carries(host):
            return await self._direct.handle_async_request(request)
        if host not in self._checked:
            # The proxy resolves the name for itself, and may know one that this machine does not.
            with suppress(httpx2.ConnectError):
                _require_permitted(host, await _resolve(host, 0, _SECONDS_TO_RESOLVE))
            self._checked.add(host)
        if trace := request.extensions.get("trace"):
            request.extensions["trace"] = _without_tunnel(trace)
        return await self._proxied.handle_async_request(request)

    async def aclose(self) -> None:
        await self._direct.aclose()
        await self._proxied.aclose()


def _without_tunnel(trace: _Trace) -> _Trace:
    """Asking the proxy for a tunnel sends nothing to the service, so it must not count as the request leaving."""

    async def traced(event: str, info: dict[str, Any]) -> None:
        if getattr(info.get("request"), "method", b"") != b"CONNECT":
            await trace(event, info)

    return traced


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: httpcore2.Response) -> None:
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        assert isinstance(self._reply.stream, AsyncIterable)
        with _httpx_errors():
            async for chunk in self._reply.stream:
                yield chunk

    async def aclose(self) -> None:
        await self._reply.aclose()


@contextmanager
def _httpx_errors() -> Iterator[None]:
    """Raises each of httpcore2's errors as httpx2's error of the same name."""
    try:
        yield
    except (
        httpcore2.NetworkError,
        httpcore2.ProtocolError,
        httpcore2.ProxyError,
        httpcore2.TimeoutException,
        httpcore2.UnsupportedProtocol,
    ) as error:
        raise getattr(httpx2, type(error).__name__, httpx2.TransportError)(str(error)) from error


def require_allowed(host: str, allowed_hosts: Sequence[str]) -> None:
    if refusal := host_refusal(host, allowed_hosts):
        raise Barred(Message("{refusal}. An admin can add it in the settings.", refusal=refusal))


async def read_capped(response: httpx2.Response, limit: int) -> bytes:
    """The body of a streamed response. Raises `BodyTooLarge` or `UnreadableBody`."""
    declared = response.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise BodyTooLarge
    chunks = capped(response.aiter_raw(), response.headers.get("content-encoding", ""), limit)
    return b"".join([chunk async for chunk in chunks])


async def capped(chunks: AsyncIterable[bytes], encoding: str, limit: int) -> AsyncIterator[bytes]:
    """Unpack a body here, not in httpx2, which would inflate a whole chunk before anyone could count it."""
    encoding = encoding.strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise UnreadableBody(
            Message("it is compressed with {encoding}, and only gzip was asked for", encoding=encoding)
        )
    inflater = None if encoding in ("", "identity") else zlib.decompressobj(zlib.MAX_WBITS | 32)
    received = unpacked = 0
    async for chunk in chunks:
        received += len(chunk)
        for plain in _inflated(inflater, chunk, encoding) if inflater else (chunk,):
            unpacked += len(plain)
            if max(received, unpacked) > limit:
                raise BodyTooLarge
            yield plain
    if inflater and received and (not inflater.eof or inflater.unused_data):
        raise UnreadableBody(Message("it is not one whole {encoding} stream", encoding=encoding))


def _inflated(inflater: Any, chunk: bytes, encoding: str) -> Iterator[bytes]:
    try:
        yield (plain := inflater.decompress(chunk, _INFLATED_AT_ONCE))
        while len(plain) == _INFLATED_AT_ONCE and not inflater.eof:
            yield (plain := inflater.decompress(inflater.unconsumed_tail, _INFLATED_AT_ONCE))
    except zlib.error as error:
        raise UnreadableBody(Message("it is not valid {encoding}", encoding=encoding)) from error
