"""Keeps the credentials in URLs and storage options out of logs, errors and files."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

USER = re.compile(r"(?<=://)([^/\s]*|[^/\s:]*:(?!\d+/)[^\s@]*)@")  # A password may hold a "/".
_SECRET_NAME = re.compile(r"key|secret|token|pass|credential|auth|connection|cookie|sig", re.I)


def redact(text: str, storage_options: Mapping[str, Any] | None = None) -> str:
    """`text` without the user, password and query of its URLs, or the secrets of these options."""
    text = USER.sub("", text)
    text = re.sub(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", text)
    for secret in sorted(_secrets(storage_options), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def _secrets(value: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _secrets(inner, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets(inner, secret)
    elif secret and isinstance(value, str) and len(value) > 3:
        yield value
