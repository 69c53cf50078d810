"""A notice as each service wants it, and what its reply means."""

import base64
import hmac
import html
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from skillapp.config.message import Message, translated
from skillapp.monitoring.alerts.notices import SENDER, WHO_WAS_HIT, Notice, Undelivered
from skillapp.monitoring.alerts.targets import Target

_TRY_AGAIN_STATUSES = (408, 425, 429)
_PERMANENT_CODES = {
    "feishu": {9499, 19001, 19002, 19007, 19021, 19022, 19024},
    "dingtalk": {40035, 300001, 300005, 310000, 400101, 400102, 400105, 400106},
    "wecom": {40008, 40058, 44004, 93000, 93004},
}
"""These mean a bad request, token, signature, address or keyword, or a robot that is off. Others are retried."""
_RATE_LIMITED = re.compile(r"too many|too fast|freq", re.IGNORECASE)
"""Feishu gives a bad request and a rate limit the same code, so only its words tell them apart."""
_WECOM_BYTES = 2048


@dataclass(frozen=True)
class Post:
    url: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


class _RobotReply(BaseModel):
    code: int = Field(validation_alias=AliasChoices("code", "errcode", "StatusCode"))
    message: str = Field("", validation_alias=AliasChoices("msg", "errmsg"))


def webhook_signature(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    """Signs a body as the Standard Webhooks specification says."""
    return "v1," + _signed(key, f"{message_id}.{timestamp}.".encode() + body)


def _webhook(notice: Notice, target: Target, message_id: str, now: float) -> Post:
    """Only `text` is in the channel's language. The other fields are for programs."""
    sent_at = datetime.fromtimestamp(int(now), UTC).isoformat()
    data = notice.data | {"title": notice.title, "url": notice.url or None}
    if notice.affected_url:
        data["affected_url"] = notice.affected_url
    body = _json({"type": notice.event, "timestamp": sent_at, "text": notice.text, "data": data})
    signature = webhook_signature(target.webhook_key, message_id, int(now), body)
    headers = {"webhook-id": message_id, "webhook-timestamp": str(int(now)), "webhook-signature": signature}
    return Post(target.url, body, headers)


def _slack(notice: Notice, target: Target, message_id: str, now: float) -> Post:
    def plain(kind: str, text: str) -> dict[str, Any]:
        return {"type": kind, "text": {"type": "plain_text", "text": text, "emoji": False}}

    blocks = [plain("header", notice.heading), *(plain("section", line) for line in notice.paragraphs)]
    if notice.url:
        link = f"<{html.escape(notice.url, quote=False)}|{SENDER}>"
        if notice.affected_url:
            link += f" · <{html.escape(notice.affected_url, quote=False)}|{translated(WHO_WAS_HIT)}>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}})
    fallback = html.escape(" ".join([notice.heading, *notice.paragraphs[:1]]), quote=False)
    return Post(target.url, _json({"text": fallback, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}))


def _feishu(notice: Notice, target: Target, message_id: str, now: float) -> Post:
    body: dict[str, Any] = {"msg_type": "text", "content": {"text": notice.text}}
    if target.secret:
        body |= {"timestamp": str(int(now)), "sign": _signed(f"{int(now)}\n{target.secret}".encode(), b"")}
    return Post(target.url, _json(body))


def _dingtalk(notice: Notice, target: Target, message_id: str, now: float) -> Post:
    parts, timestamp = urlsplit(target.url), int(now * 1000)
    if target.secret:
        sign = _signed(target.secret.encode(), f"{timestamp}\n{target.secret}".encode())
        parts = parts._replace(query=urlencode(dict(parse_qsl(parts.query)) | {"timestamp": timestamp, "sign": sign}))
    return Post(parts.geturl(), _json({"msgtype": "text", "text": {"content": notice.text}}))


def _wecom(notice: Notice, target: Target, message_id: str, now: float) -> Post:
    text = notice.text
    if len(text.encode()) > _WECOM_BYTES:
        ending = "\n".join(["…", *notice.links])
        ending = ending if len(ending.encode()) < _WECOM_BYTES // 2 else "…"
        text = text.encode()[: _WECOM_BYTES - len(ending.encode())].decode(errors="ignore") + ending
    return Post(target.url, _json({"msgtype": "text", "text": {"content": text}}))


POSTS: dict[str, Callable[[Notice, Target, str, float], Post]] = {
    "webhook": _webhook,
    "slack": _slack,
    "feishu": _feishu,
    "dingtalk": _dingtalk,
    "wecom": _wecom,
}


def check_reply(kind: str, status: int, text: str, retry_after: str = "") -> None:
    """Raises `Undelivered` unless the service took the notice. Chat robots refuse inside an HTTP 200."""
    if 300 <= status < 400:
        raise Undelivered(
            Message("HTTP {status}: redirects are not followed. Give the final address.", status=status), final=True
        )
    robot = _robot_reply(text)
    rate_limited = bool(robot and _RATE_LIMITED.search(robot.message))
    if not 200 <= status < 300:
        wait = int(retry_after) if retry_after.isdecimal() and len(retry_after) < 10 else 0
        final = status < 500 and status not in _TRY_AGAIN_STATUSES and not rate_limited
        raise Undelivered(f"HTTP {status}: {text}".removesuffix(": "), final=final, retry_after=wait)
    if (kind == "slack" and text.strip() != "ok") or (kind in _PERMANENT_CODES and robot is None):
        reason = Message(
            "The reply is not one that this service gives. Check the address. It was: {detail}", detail=text
        )
        raise Undelivered(reason, final=True)
    if robot is None or not robot.code:
        return
    refusal = Message("Code {code}: {detail}", code=robot.code, detail=robot.message)
    if robot.code in _PERMANENT_CODES.get(kind, ()):
        raise Undelivered(refusal, final=not rate_limited)
    # A webhook's own receiver may answer success with any code, so only a robot's known refusals count against it.
    if any(robot.code in codes for codes in _PERMANENT_CODES.values()):
        reason = Message(
            "The address is a chat robot's. Add a channel of that service's kind. Code {code}: {detail}",
            code=robot.code,
            detail=robot.message,
        )
        raise Undelivered(reason, final=True)
    if kind in _PERMANENT_CODES or rate_limited:
        raise Undelivered(refusal)


def _robot_reply(text: str) -> _RobotReply | None:
    try:
        return _RobotReply.model_validate_json(text)
    except ValidationError:
        return None


def _signed(key: bytes, message: bytes) -> str:
    return base64.b64encode(hmac.digest(key, message, "sha256")).decode()


def _json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
