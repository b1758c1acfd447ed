#!/bin/sh
# A first install starts nothing, since a daemon is of no use before it has a config.
set -eu
daemons="@DAEMONS@"

case $1 in
  configure | abort-upgrade | abort-remove | abort-deconfigure) ;;
  *) exit 0 ;;
esac

systemd-sysusers @PACKAGE@.conf
systemd-tmpfiles --create @PACKAGE@.conf

if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  for daemon in $daemons; do
    if [ -z "${2-}" ] || ! systemctl --quiet is-active "fabricscope-$daemon.service"; then
      continue
    fi
    if "/usr/bin/fabricscope-$daemon" --config "/etc/fabricscope/$daemon.yaml" --check-config >/dev/null; then
      deb-systemd-invoke restart "fabricscope-$daemon.service" || true
    else
      echo "The old fabricscope-$daemon keeps running. Correct its config, and restart it." >&2
    fi
  done
fi
