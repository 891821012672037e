#!/bin/sh
# A worker for `run`, which claims, renews and records on its behalf:
#
#	jctl run --agent counter -- examples/shell/worker.sh
#
# It counts the words in a task's description, and needs jq.
set -eu

# The task is JSON on standard input. Its text never passes through the shell's parser.
words=$(jq -r .description | wc -w)
echo "task $TASKJOURNAL_TASK has $((words)) words"

# This becomes an artifact of the type "count".
printf '{"words":%d}\n' "$((words))" >"$TASKJOURNAL_OUT/count.json"
