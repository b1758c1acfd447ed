#!/bin/sh
# Installs or upgrades the agent from the folder that this script is in, or removes it.
set -eu
umask 022

prefix=/opt/fabricscope-agent
unit=fabricscope-agent.service
# Not under /etc, which is for the operator's masks and edits.
units=/usr/local/lib/systemd/system
config=/etc/fabricscope/agent.yaml
usage="usage: install [--remove]"

die() {
  echo "install: $2" >&2
  exit "$1"
}

systemd_runs() { [ -d /run/systemd/system ]; }

try_new() {
  loader=$(echo "$prefix.new"/lib/ld-linux*)
  "$loader" --inhibit-rpath '' --library-path "$prefix.new/lib" \
    "$prefix.new/bin/fabricscope-agent" "$@"
}

replace_prefix() {
  rm -rf "$prefix.new"
  mkdir -p "$prefix.new"
  cp -R "$1/." "$prefix.new"
  chmod -R u=rwX,go=rX "$prefix.new"
  # The old copy stays if the new one cannot run here.
  if ! try_new --version; then
    rm -rf "$prefix.new"
    die 1 "this agent does not run on this host ($(uname -m)), or /opt is mounted noexec"
  fi
  if [ -d "$prefix" ] && [ -e "$config" ] && ! try_new --config "$config" --check-config; then
    rm -rf "$prefix.new"
    die 1 "the installed agent stays; correct $config, and run this again"
  fi
  rm -rf "$prefix"
  mv "$prefix.new" "$prefix"
}

install_agent() {
  source=$(cd "$(dirname "$0")" && pwd -P)
  [ ! -e /usr/bin/fabricscope-agent ] ||
    die 1 "a package has installed /usr/bin/fabricscope-agent; remove that first"
  # Purging it later would delete the config and the identity from under this agent.
  case $(dpkg-query --show --showformat='${db:Status-Status}' fabricscope-agent 2>/dev/null || :) in
    "" | not-installed) ;;
    *) die 1 "save $config, and purge the package fabricscope-agent first" ;;
  esac
  [ "$source" = "$prefix" ] || replace_prefix "$source"

  install -D -m 644 "$prefix/lib/systemd/system/$unit" "$units/$unit"
  for folder in sysusers.d tmpfiles.d; do
    install -D -m 644 "$prefix/lib/$folder/fabricscope-agent.conf" \
      "/etc/$folder/fabricscope-agent.conf"
  done
  install -D "$prefix/libexec/fabricscope-agent" /usr/local/bin/fabricscope-agent
  install -D -m 644 "$prefix/share/man/man8/fabricscope-agent.8" \
    /usr/local/share/man/man8/fabricscope-agent.8
  [ -e "$config" ] || install -D -m 644 "$prefix/share/fabricscope/agent.yaml" "$config"
  systemd-sysusers /etc/sysusers.d/fabricscope-agent.conf
  systemd-tmpfiles --create /etc/tmpfiles.d/fabricscope-agent.conf
  if command -v restorecon >/dev/null; then
    restorecon -R "$prefix"
  fi

  if systemd_runs; then
    systemctl daemon-reload
    if systemctl --quiet is-active "$unit"; then
      systemctl restart "$unit"
      echo "The agent has restarted."
      return
    fi
  fi
  echo "Edit $config, and then: systemctl enable --now fabricscope-agent"
}

remove_agent() {
  [ -d "$prefix" ] || die 1 "there is no $prefix"
  if systemd_runs && [ -e "$units/$unit" ]; then
    systemctl disable --now "$unit"
  fi
  rm -rf "$prefix"
  rm -f "$units/$unit" /usr/local/bin/fabricscope-agent \
    /etc/sysusers.d/fabricscope-agent.conf /etc/tmpfiles.d/fabricscope-agent.conf \
    /usr/local/share/man/man8/fabricscope-agent.8
  if systemd_runs; then
    systemctl daemon-reload
  fi
  echo "/etc/fabricscope, /var/lib/fabricscope/agent and the user fabricscope-agent remain."
}

case $* in
  "") action=install_agent ;;
  --remove) action=remove_agent ;;
  -h | --help) echo "$usage" && exit ;;
  *) die 2 "$usage" ;;
esac
[ "$(id -u)" = 0 ] || die 1 "run this as root"
$action
