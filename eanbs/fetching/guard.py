"""Guard against SSRF: keep untrusted URLs from reaching this machine or its network."""

import ipaddress
import socket
from collections.abc import Collection

from aiohttp.abc import ResolveResult
from aiohttp.resolver import ThreadedResolver

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class RefusedAddress(Exception):
    pass


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        # An IPv6 address may embed an IPv4 one (IPv4-mapped, 6to4 or NAT64).
        translated = ipaddress.IPv4Address(int(ip) % 2**32) if ip in _NAT64 else None
        if wrapped := ip.ipv4_mapped or ip.sixtofour or translated:
            return is_public(str(wrapped))
        if ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


class GuardedResolver(ThreadedResolver):
    """Refuses a host with any non-public address. Connections use the checked addresses, so DNS rebinding fails."""

    def __init__(self, allowed_hosts: Collection[str]) -> None:
        super().__init__()
        self._allowed = {host.lower().replace("[", "").replace("]", "") for host in allowed_hosts}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        if not self._allowed & {host, f"{host}:{port}"} and not all(is_public(result["host"]) for result in results):
            raise RefusedAddress(host)
        return results

    async def check_literal(self, host: str, port: int) -> None:
        """Check a host that is an IP literal, for which aiohttp skips the resolver."""
        if ":" in host or host.replace(".", "").isdigit():
            await self.resolve(host, port)
