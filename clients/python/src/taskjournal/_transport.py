"""What the two transports share."""

import json
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

BYTES = "application/octet-stream"
LINES = "application/x-ndjson"


class Route(NamedTuple):
    """How a query is asked of a server. takes and gives are media types."""

    method: str
    path: str
    takes: str
    gives: str


class Request(NamedTuple):
    """An action with its fields. A command has no route."""

    action: str
    fields: dict[str, Any]
    route: Route | None


class Lost(Exception):
    """A request has had no answer. sent says whether it may have arrived."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent


class Transport(Protocol):
    def send(self, request: Request, timeout: float | None) -> object:
        """Try a request once, and return its result or raise Refusal, Lost or SetupError."""

    def close(self) -> None:
        """Release what the transport holds."""


def dumps(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def loads(text: bytes) -> Any:
    return json.loads(text, parse_int=_integer)


def _integer(digits: str) -> int:
    # int refuses a string of some thousands of digits, and a task's input may hold one.
    return int(digits) if len(digits) < 600 else int(Decimal(digits))
