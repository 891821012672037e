"""The journal, for programs that use threads."""

import math
import threading
import time
from collections.abc import Callable, Iterator

from ._calls import Calls
from ._errors import Refusal
from ._job import Job
from ._worker import Worker
from .types import LogRecord, Task

POLL = 30.0


class Journal(Calls):
    """A journal, with a method for each command and query. Any number of threads may share one."""

    def work(
        self,
        agent: str,
        function: Callable[[Job], object],
        *,
        jobs: int = 1,
        lease: str | None = None,
        drain: bool = False,
        stop: threading.Event | None = None,
    ) -> None:
        """Call function for each of an agent's tasks, up to jobs at a time, each in a thread.

        If it returns, the task is completed, and a value is stored as the artifact "result".
        If it raises, the attempt has failed. With drain, work returns when no task is left.
        Setting stop, or else SIGINT or SIGTERM, lets the running jobs finish and then returns.
        """
        worker = Worker(self, agent, function, jobs, lease, drain)
        if stop is None:
            with worker.stopped_by_signals():
                return worker.run()
        returned = threading.Event()

        def pass_on(stop: threading.Event) -> None:
            while not returned.is_set() and not stop.wait(1):
                pass
            worker.stop()

        threading.Thread(target=pass_on, args=(stop,), daemon=True).start()
        try:
            if not stop.is_set():
                worker.run()
        finally:
            returned.set()

    def wait(self, id: str, *, timeout: float | None = None) -> Task:
        """Return a task once it has ended or needs input, or raise Refusal with code timeout."""
        return next(task for task in self._polls(id, timeout) if task)

    def follow(self, *, after: int = 0) -> Iterator[LogRecord]:
        """Yield the records that follow a seq, and then each new one, for ever."""
        for page in self._pages(after):
            yield from page

    def _polls(self, id: str, timeout: float | None) -> Iterator[Task | None]:
        """Yield None after each long poll that has run out, and at last the task."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            left = deadline - time.monotonic()
            try:
                self.task_state(id, wait=f"{max(1, math.ceil(1000 * min(left, POLL)))}ms")
                break
            except Refusal as refusal:
                if refusal.code != "timeout" or left <= POLL:
                    raise
            yield None
        yield self.task_show(id)

    def _pages(self, after: int) -> Iterator[list[LogRecord]]:
        """Yield pages of the log, with an empty one after each long poll."""
        known = self._hash_at(after)
        while True:
            # The last record is read again, since the journal may have been restored meanwhile.
            try:
                page = self.log_read(from_=after + 1)
                unchanged = self._hash_at(after) == known
            except Refusal as refusal:
                if refusal.code != "not_found":
                    raise
                unchanged = False
            if not unchanged:
                raise Refusal({"code": "history_changed", "message": (
                    f"the log no longer holds seq {after} as it was read; read it from the start")})
            if page:
                after, known = page[-1]["seq"], page[-1]["hash"]
            else:
                try:
                    self.log_head(after=after, wait=f"{POLL}s")
                except Refusal as refusal:
                    if refusal.code != "timeout":
                        raise
            yield page

    def _hash_at(self, seq: int) -> str | None:
        records = self.log_read(from_=seq, limit=1) if seq else []
        return records[0]["hash"] if records else None
