"""What a worker's function is given."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from ._calls import Calls
from ._errors import Canceled
from ._output import Output
from .types import Artifact, ClaimReply, Receipt, TaskState


class Ended(BaseException):
    """Unwinds a function that has ended its attempt. `except Exception` lets it pass."""


class Job:
    """One attempt at a task. print(..., file=job) adds to its output."""

    def __init__(self, journal: Calls, claimed: ClaimReply) -> None:
        self.task = claimed["task"]
        self.claim = claimed["claim"]
        self.input: Any = self.task.get("input")
        # Its calls outlast an outage for as long as its lease does.
        self._journal = journal._trying(lambda _: not self.canceled)
        self._output = Output(journal, self.claim)
        self._canceled = threading.Event()
        self._why_canceled = ""
        self._on_cancel: Callable[[], object] = lambda: None
        # The command that ends the attempt in the place of a finish. It is given only once the
        # function has unwound, so that no other worker has the task while this one still runs.
        self._ending: Callable[[Calls], object] | None = None

    @property
    def answer(self) -> str | None:
        """The answer to the task's latest question, or None if it has had none."""
        history = self.task.get("history", [])
        resumed = [event["seq"] for event in history if event.get("from") == "input-required"]
        said = [m for m in self.task.get("messages", []) if resumed and m["seq"] < resumed[-1]]
        return "".join(part.get("text", "") for part in said[-1].get("parts", [])) if said else None

    @property
    def canceled(self) -> bool:
        """Whether the work must stop: its task was canceled, or its lease has been lost."""
        return self._canceled.is_set()

    def sleep(self, seconds: float = 0) -> None:
        """Wait, and raise Canceled as soon as the work must stop."""
        if self._canceled.wait(seconds):
            raise Canceled(self._why_canceled)

    def write(self, text: str) -> int:
        """Add to the attempt's output, which others can follow while it runs."""
        self._output.write(text)
        return len(text)

    def flush(self) -> None:
        """Do nothing, since output is sent several times a second."""

    def submit(self, type: str, content: object, *, name: str | None = None) -> Receipt:
        """Store an artifact: bytes, a string as text, or anything else as JSON."""
        claim = self.claim["id"]
        if isinstance(content, (str, bytes)):
            body = content.encode() if isinstance(content, str) else content
            reply = self._journal.artifact_upload(claim=claim, type=type, name=name, body=body)
        else:
            reply = self._journal.artifact_submit(claim=claim, type=type, name=name, data=content)
        return reply["artifact"]

    def read(self, artifact: Receipt | Artifact) -> bytes:
        """Return the content of an artifact, such as one in task["upstream"] or ["children"]."""
        return self._journal.blob_read(digest=artifact["digest"], run=artifact["run"])

    def add_usage(self, counters: Mapping[str, float]) -> None:
        """Add to what the attempt has used, such as {"tokens": 1200}."""
        self._journal.inbox_usage(claim=self.claim["id"], usage=dict(counters))

    def create_child(
        self,
        description: str,
        *,
        to: str | None = None,
        input: object = None,
        attempts: int | None = None,
        needs: list[str] | None = None,
        key: str | None = None,
    ) -> TaskState:
        """Create a sub-task. With a key, a later attempt of this task finds it and adds none."""
        return self._journal.task_create(
            parent=self.task["id"], description=description, to=to, input=input,
            attempts=attempts, needs=needs, key=key)["task"]

    def await_children(self) -> NoReturn:
        """End the attempt. The next starts when the children have ended, and has their results."""
        self._end(lambda journal: journal.inbox_await(claim=self.claim["id"]))

    def ask(self, question: str) -> NoReturn:
        """End the attempt with a question. The next starts when it has been answered."""
        self._end(lambda journal: journal.inbox_ask(claim=self.claim["id"], text=question))

    def snooze(self, delay: str, reason: str | None = None) -> NoReturn:
        """Give the task back for a duration, such as "10m", or until a time in RFC 3339."""
        self._end(lambda journal: journal.inbox_release(
            claim=self.claim["id"], not_before=delay, reason=reason, by_holder=True))

    def _end(self, command: Callable[[Calls], object]) -> NoReturn:
        self._ending = command
        raise Ended

    def _cancel(self, why: str) -> None:
        if not self.canceled:
            self._why_canceled = why
            self._canceled.set()
            self._on_cancel()
