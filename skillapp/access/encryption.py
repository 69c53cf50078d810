"""Encryption at rest, under a key derived from the console's secret key.

`cryptography` takes 6 MB, so it is imported when something is first encrypted or decrypted.
"""

import base64
import functools
import json
import os
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.utils.crypto import salted_hmac

from skillapp.config.message import Message
from skillapp.errors import Unavailable

if TYPE_CHECKING:
    from cryptography.fernet import Fernet
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE = 12


class Undecryptable(Unavailable):
    retryable = False


def encrypt(value: Any) -> str:
    """Returns any JSON value as encrypted text."""
    return _cipher(settings.SECRET_KEY).encrypt(json.dumps(value).encode()).decode()


def decrypt(text: str) -> Any:
    from cryptography.fernet import InvalidToken

    try:
        return json.loads(_cipher(settings.SECRET_KEY).decrypt(text))
    except InvalidToken:
        raise _under_another_key() from None


def encrypt_bytes(content: bytes, place: str) -> bytes:
    """For bulk data, which `encrypt` would make far larger. It can be decrypted only with the same `place`."""
    nonce = os.urandom(_NONCE)
    return nonce + _bulk_cipher(settings.SECRET_KEY).encrypt(nonce, content, place.encode())


def decrypt_bytes(sealed: bytes, place: str) -> bytes:
    from cryptography.exceptions import InvalidTag

    try:
        return _bulk_cipher(settings.SECRET_KEY).decrypt(sealed[:_NONCE], sealed[_NONCE:], place.encode())
    except InvalidTag:
        raise _under_another_key() from None


def _under_another_key() -> Undecryptable:
    return Undecryptable(
        Message("This was encrypted under another secret key."),
        hint=Message("Set SKILL_CONSOLE_SECRET_KEY to the earlier key."),
    )


@functools.cache
def _bulk_cipher(secret_key: str) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(salted_hmac("sealing bytes", "", secret_key, algorithm="sha256").digest())


@functools.cache
def _cipher(secret_key: str) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(salted_hmac("sealing", "", secret_key, algorithm="sha256").digest()))
