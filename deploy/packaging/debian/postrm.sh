#!/bin/sh
# A purge deletes the daemons' state. It leaves credentials, which the package did not write and
# every agent depends on, and so also the users and groups that own them.
set -eu
daemons="@DAEMONS@"

if [ "$1" = purge ]; then
  for daemon in $daemons; do
    state=/var/lib/fabricscope/$daemon
    # It may be a disk's mount point.
    [ ! -d "$state" ] || find "$state/" -xdev -mindepth 1 -delete || true
    rmdir "$state" 2>/dev/null || true
    rm -f "/etc/systemd/system/multi-user.target.wants/fabricscope-$daemon.service"
  done
  rmdir /var/lib/fabricscope /etc/fabricscope/credentials /etc/fabricscope/agent-credentials \
    /etc/fabricscope 2>/dev/null || true
fi

case $1 in
  remove | purge) [ ! -d /run/systemd/system ] || systemctl daemon-reload || true ;;
esac
