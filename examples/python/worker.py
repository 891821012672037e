#!/usr/bin/env python3
"""A worker that counts the words in each ready task's description, and ends when none is left.

    pip install ./clients/python
    python3 examples/python/worker.py counter

It needs jctl on the PATH, or a server's URL and a token in TASKJOURNAL and TASKJOURNAL_TOKEN.
"""

import sys

from taskjournal import Job, Journal


def count(job: Job) -> None:
    words = len(job.task["description"].split())
    job.submit("count", {"words": words})
    print(f"task {job.task['id']} has {words} words")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: worker.py AGENT")
    with Journal() as journal:
        journal.work(sys.argv[1], count, drain=True)
