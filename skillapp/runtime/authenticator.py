"""Finds the actor of a request from its API key or, where an audience is set, its access token."""

import asyncio
from concurrent import futures

from skillapp.access.actor import Actor
from skillapp.access.authentication import KeysOutdated, access_token_in, authenticate
from skillapp.catalog.snapshot import Catalog
from skillapp.config.settings import read_settings

_LONGEST_WAIT = 3


class Authenticator:
    """A token is checked from memory. One whose signing key is new here waits briefly for the background fetch."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self.provider, self.tokens = catalog, None, None
        settings = read_settings()
        if settings.oidc_issuer:
            from skillapp.access.oidc.provider import Provider
            from skillapp.access.oidc.tokens import AccessTokens

            self.provider = Provider(settings.oidc_issuer)
            self.tokens = AccessTokens(self.provider, settings) if settings.oidc_audience else None

    async def actor(self, authorization: str) -> Actor:
        try:
            return self._from_memory(authorization)
        except KeysOutdated:
            await asyncio.wait([asyncio.wrap_future(self._search())], timeout=_LONGEST_WAIT)
        return self._from_memory(authorization)

    def actor_in_thread(self, authorization: str) -> Actor:
        """Is `actor` for Django's views."""
        try:
            return self._from_memory(authorization)
        except KeysOutdated:
            futures.wait([self._search()], timeout=_LONGEST_WAIT)
        return self._from_memory(authorization)

    def refresh_keys(self) -> None:
        if self.provider and self.tokens:
            self.provider.refresh()

    def _from_memory(self, authorization: str) -> Actor:
        snapshot = self._catalog.snapshot
        if self.tokens and (token := access_token_in(authorization)):
            return self.tokens.actor(token, snapshot.token_scopes)
        return authenticate(snapshot.keys, authorization)

    def _search(self) -> "futures.Future[None]":
        assert self.provider is not None
        return self.provider.search_for_key()
