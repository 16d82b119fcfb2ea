#!/usr/bin/env bash
# Usage: step.sh LABEL COMMAND...
# Runs the command behind one line of progress, and shows its output only if it fails or is interrupted.
set -uo pipefail

label=$1
shift
log=$(mktemp)
trap 'rm -f "$log"' EXIT
# Ctrl-C ends the command. This script stays to show how far that got.
trap : INT

printf '%s ... ' "$label"
# With its questions hidden, a command must not wait for an answer.
"$@" >"$log" 2>&1 </dev/null
status=$?
if ((status == 0)); then
	echo "done (${SECONDS}s)"
else
	echo "failed"
	{
		echo "\$ $*"
		cat "$log"
	} >&2
fi
exit "$status"
