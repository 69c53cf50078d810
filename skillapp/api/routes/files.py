from datetime import datetime

from django.http import HttpRequest, HttpResponseBase
from ninja import Query, Router
from pydantic import BaseModel, Field

from skillapp.access.actor import Actor, Right
from skillapp.api.auth import ApiKey, ApiRequest
from skillapp.calllog.masking import LINK_SIGNATURE
from skillapp.calls.files.download import download
from skillapp.calls.files.reading import get_file, get_linked_file, sign_link

router = Router(tags=["Files"])
_SIGNATURE = Query("", alias=LINK_SIGNATURE, description="A signed link has this, and needs no key.")


class KeyOrLink(ApiKey):
    def __call__(self, request: HttpRequest) -> Actor:
        """The route checks the signature. One that has lapsed does not stand in the way of a key."""
        if request.GET.get(LINK_SIGNATURE) and not request.headers.get("Authorization"):
            return _BY_LINK
        return super().__call__(request)


_BY_LINK = Actor("link", None)
_READER = KeyOrLink(Right.FIND)


class Link(BaseModel):
    url: str = Field(description="Anyone who has it can download the file until `expires_at`.")
    expires_at: datetime


@router.api_operation(["HEAD"], "/files/{file_id}", auth=_READER, include_in_schema=False)
@router.get("/files/{file_id}", auth=_READER)
def download_file(request: ApiRequest, file_id: str, signature: str = _SIGNATURE) -> HttpResponseBase:
    """The bytes of a file that a call returned, for the key that made the call, or one that may read its payloads."""
    by_link = request.auth is _BY_LINK
    return download(request, get_linked_file(file_id, signature) if by_link else get_file(file_id, actor=request.auth))


@router.get("/files/{file_id}/link", auth=ApiKey(Right.FIND), response=Link)
def get_link(request: ApiRequest, file_id: str) -> Link:
    """An address that needs no key for 15 minutes, to hand to an end user or to another service."""
    url, expires_at = sign_link(file_id, actor=request.auth)
    return Link(url=url, expires_at=expires_at)
