#!/usr/bin/env python3
"""A worker that keeps `jctl apply` open and does its own claiming.

    python3 examples/python/worker.py counter

It counts the words in each ready task's description, and ends when none is left.
It needs only the standard library, and jctl on the PATH. Work that may outlast
its lease must also send {"action": "inbox.renew"} now and then.
"""

import json
import os
import socket
import subprocess
import sys
from typing import IO, Any


class Refusal(Exception):
    """The journal said no. The code is stable, and the message says what to do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Journal:
    """One request a line goes in, and its reply comes back once it is durable."""

    def __init__(self, requests: IO[str], replies: IO[str]) -> None:
        self._requests = requests
        self._replies = replies

    def do(self, action: str, **fields: object) -> dict[str, Any]:
        print(json.dumps({"action": action, **fields}), file=self._requests, flush=True)
        line = self._replies.readline()
        if not line:
            raise EOFError("jctl apply has ended")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise Refusal(reply["error"]["code"], reply["error"]["message"])
        return reply


def work(journal: Journal, agent: str) -> None:
    while True:
        try:
            claimed = journal.do("inbox.claim", agent=agent, lease="1m")
        except Refusal as refusal:
            if refusal.code == "nothing_to_claim":
                return
            raise
        claim, task = claimed["claim"]["id"], claimed["task"]
        words = len(task["description"].split())
        try:
            journal.do("inbox.start", claim=claim, host=socket.gethostname(), pid=os.getpid())
            journal.do("artifact.submit", claim=claim, type="count", data={"words": words})
            journal.do("inbox.finish", claim=claim, exit_status=0)
        except Refusal as refusal:
            if refusal.code != "stale_claim":  # Canceled, or taken over: go on to the next.
                raise
        else:
            print(f"task {task['id']} has {words} words")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: worker.py AGENT")
    pipe = subprocess.PIPE
    with subprocess.Popen(["jctl", "apply"], stdin=pipe, stdout=pipe, encoding="utf-8") as jctl:
        assert jctl.stdin and jctl.stdout
        work(Journal(jctl.stdin, jctl.stdout), sys.argv[1])


if __name__ == "__main__":
    main()
