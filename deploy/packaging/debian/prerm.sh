#!/bin/sh
# An upgrade leaves the daemons running until the new files are in place.
set -eu
daemons="@DAEMONS@"

if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
  for daemon in $daemons; do
    deb-systemd-invoke stop "fabricscope-$daemon.service" || true
  done
fi
