#!/bin/sh
# The tarball's unit would go on running its own agent in place of this one.
set -eu

if [ "$1" = install ] && [ -d /opt/fabricscope-agent ]; then
  echo "@PACKAGE@: the tarball is installed; run /opt/fabricscope-agent/install --remove first" >&2
  exit 1
fi
