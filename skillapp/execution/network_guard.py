"""Decides where outgoing requests may go. `http_client` applies the decisions to connections."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from skillapp.config.message import Message

# Clouds hand out credentials on link-local addresses, and two of them on these as well.
_METADATA = frozenset({ip_address("fd00:ec2::254"), ip_address("100.100.100.200")})
_CARRIES_IPV4 = tuple(map(ip_network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96")))


class Barred(Exception):
    """A request was stopped before anything was sent. The message says why."""


@dataclass(frozen=True)
class Proxy:
    """The HTTP proxy that outgoing requests go through."""

    url: str
    credentials: tuple[str, str] | None = field(default=None, repr=False)
    bypass: tuple[str, ...] = ()
    """These hosts are connected to directly."""

    def carries(self, host: str) -> bool:
        return not any(_matches(_plain(host), _plain(pattern)) for pattern in self.bypass)


def address_refusal(address: str) -> str:
    """Says why this IP address is never connected to, or returns "" when it may be."""
    ip = _unwrapped(ip_address(address.partition("%")[0]))
    if ip.is_link_local:
        return Message("{address} is a link-local address", address=address)
    if ip in _METADATA:
        return Message("{address} is a cloud's metadata address", address=address)
    if ip.is_unspecified or ip.is_multicast:
        return Message("{address} is not the address of one host", address=address)
    return ""


def host_refusal(host: str, allowed_hosts: Iterable[str]) -> str:
    """Says why an admin's list bars this host, if it does. An empty list allows any, and `*.` any subdomain."""
    name, patterns = _plain(host), [_plain(pattern) for pattern in allowed_hosts]
    if not patterns or any(_matches(name, pattern) for pattern in patterns):
        return ""
    return Message("{host} is not among the hosts that outgoing requests may go to", host=host)


def _unwrapped(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(ip, IPv4Address) or ip.is_loopback:
        return ip
    if any(ip in network for network in _CARRIES_IPV4):
        return IPv4Address(ip.packed[-4:])
    return ip.sixtofour or ip


def _plain(host: str) -> str:
    return host.strip().strip("[]").rstrip(".").lower()


def _matches(name: str, pattern: str) -> bool:
    return name.endswith(pattern[1:]) if pattern.startswith("*.") else name == pattern
