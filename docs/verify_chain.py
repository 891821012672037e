"""Checks a journal's hash chain: zstd -dcf JOURNAL/log/* | python3 verify_chain.py"""

import hashlib
import json
import re
import sys
from collections.abc import Iterable

TAIL = re.compile(r'(?:,"body":(\{.*\})|,"erased":"([0-9a-f]{64})")?,"hash":"([0-9a-f]{64})"\}\n')


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def verify(lines: Iterable[bytes]) -> str:
    seq, previous, more = 0, "0" * 64, False
    unexplained: set[int] = set()
    for raw in lines:
        if not raw.strip(b" "):  # A busy writer's reserve.
            continue
        seq += 1
        try:
            line = raw.decode()
            record = json.loads(line)
            _, end = json.JSONDecoder().raw_decode(line, line.index(',"data":') + 8)
        except ValueError:
            sys.exit(f"seq {seq}: the line is not a record")
        tail = TAIL.fullmatch(line, end)
        if tail is None or record.get("seq") != seq:
            sys.exit(f"seq {seq}: the line is malformed, or has another seq")
        body, erased, stated = tail.groups()
        previous = sha256(previous + line[:end] + (sha256(body) if body else erased or ""))
        if previous != stated:
            sys.exit(f"seq {seq}: the hash does not match")
        if erased:
            unexplained.add(seq)
        if (record["stream"], record["type"]) == ("journal", "journal.erased"):
            unexplained -= set(record["data"]["seqs"]) - {seq}
        more = record.get("more", False)
    if unexplained:
        sys.exit(f"seq {min(unexplained)}: its body is gone, with no erasure on record")
    if more or seq == 0:
        sys.exit(f"seq {seq}: the log is empty, or ends inside a batch")
    return f"ok: {seq} records, the last with hash {previous}"


if __name__ == "__main__":
    print(verify(sys.stdin.buffer))
