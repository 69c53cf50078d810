from django.http import HttpRequest
from ninja.security import HttpBearer

from skillapp.access.actor import Actor, Right
from skillapp.access.authorization import ANYWHERE, Subject, authorize
from skillapp.calls.baggage import with_baggage
from skillapp.calls.request import Caller
from skillapp.discovery.listing import Asker
from skillapp.runtime.current import current_runtime


class ApiRequest(HttpRequest):
    auth: Actor


def asker_of(request: ApiRequest, caller: Caller) -> Asker:
    return Asker(request.auth, with_baggage(caller, request.headers.get("baggage", "")))


class ApiKey(HttpBearer):
    """`auth=ApiKey(right)` opens a route to keys that have that right, over the skill if its path names one.

    With `anywhere`, the right in one team is enough, and the route itself keeps to what the key may see.
    """

    def __init__(self, right: Right, *, anywhere: bool = False) -> None:
        super().__init__()
        self.right = right
        self._otherwise: Subject = ANYWHERE if anywhere else ""

    def __call__(self, request: HttpRequest) -> Actor:
        return self.authenticate(request, request.headers.get("Authorization", ""))

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        actor = current_runtime().authenticator.actor_in_thread(token)
        match = request.resolver_match
        authorize(actor, self.right, match.kwargs["name"] if match and "skills/<" in match.route else self._otherwise)
        return actor
