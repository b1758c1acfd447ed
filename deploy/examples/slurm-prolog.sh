#!/bin/sh
# A Slurm prolog that drains its node, and so requeues the job, only if one of the node's own cables
# has failed. An analyzer that is away, or a cable that could not be tested, lets the job run.
# Slurm gives a prolog no PATH, and no FABRICSCOPE_ANALYZER either: put yours here.
export PATH="${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin"
export FABRICSCOPE_ANALYZER="${FABRICSCOPE_ANALYZER:-127.0.0.1:7411}"

# `timeout` is for a name server that does not answer.
result=$(timeout --signal KILL 8 fabricscope accept "$SLURMD_NODENAME" --for 5s --no-uplinks 2>&1)
status=$?
[ "$status" -eq 0 ] && exit 0
printf '%s\nexit status %s\n' "$result" "$status" | logger --tag fabricscope-accept
printf '%s\n' "$result" | grep --quiet '^Failed:' && exit 1
exit 0
