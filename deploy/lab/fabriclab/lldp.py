"""Debian's lldpd on each device. A switch's also serves LLDP-MIB through its snmpd."""

import shlex
from collections.abc import Iterable
from ctypes.util import find_library
from pathlib import Path

from . import snmp, unpacked
from .errors import Unavailable
from .fabric import Fabric
from .sandbox import Sandbox
from .supervisor import DIRECTORY

_FOLDER = f"{DIRECTORY}/lldp"
# Its lldpcli asks the lldpd of the namespace that it is run in.
BIN_DIR = f"{_FOLDER}/bin"
# lldpd insists on changing to a user of its own, and a user namespace has only one user. These
# libraries let it believe that it has.
_WRAPPERS = ("uid_wrapper", "nss_wrapper")
# In place of 30 s.
_INTERVAL_S = 2


def find_lldpd() -> Path:
    """Fetches it the first time. Raises Unavailable without it."""
    for name in _WRAPPERS:
        if not find_library(name):
            raise Unavailable(f"lldpd needs lib{name}; run `deploy/packages switches`")
    return unpacked.server("lldpd")


def start_servers(lldpd: Path, fabric: Fabric, sandbox: Sandbox) -> None:
    libraries, = lldpd.parents[1].glob("lib/*/liblldpctl.so.4")
    sandbox.write(f"{BIN_DIR}/lldpcli", (
        f"#!/bin/sh\nLD_LIBRARY_PATH={shlex.quote(str(libraries.parent))} exec "
        f'{shlex.quote(str(lldpd.with_name("lldpcli")))} '
        f'-u "{_FOLDER}/$(ip netns identify).socket" "$@"\n'))
    sandbox.check(None, ["chmod", "+x", f"{BIN_DIR}/lldpcli"])
    sandbox.write(f"{_FOLDER}/passwd", "_lldpd:x:0:0::/run/lldpd:/usr/sbin/nologin\n")
    sandbox.write(f"{_FOLDER}/group", "_lldpd:x:0:\n")
    for device in fabric.devices:
        config = f"configure system hostname {device}\nconfigure lldp tx-interval {_INTERVAL_S}\n"
        options = []
        # Hosts keep lldpd's default, which gives a MAC address as the port's id.
        if device in fabric.switch_tiers:
            config += "configure lldp portidsubtype ifname\n"
            options = ["-X", snmp.agentx_socket(device)] if fabric.spec.snmp else []
        sandbox.write(f"{_FOLDER}/{device}.conf", config)
        sandbox.spawn(f"lldpd-{device}", device, [
            "env", "MIBS=", "MIBDIRS=", f"SNMP_PERSISTENT_DIR={_FOLDER}/{device}",
            f"LD_LIBRARY_PATH={libraries.parent}",
            "LD_PRELOAD=" + " ".join(f"lib{name}.so" for name in _WRAPPERS), "UID_WRAPPER=1",
            f"NSS_WRAPPER_PASSWD={_FOLDER}/passwd", f"NSS_WRAPPER_GROUP={_FOLDER}/group",
            str(lldpd), "-d", "-u", f"{_FOLDER}/{device}.socket", "-I", "swp*,eth*",
            "-L", str(lldpd.with_name("lldpcli")), "-O", f"{_FOLDER}/{device}.conf", *options,
        ], f"{DIRECTORY}/lldpd-{device}.log")


def look_at_ports(devices: Iterable[str], sandbox: Sandbox) -> None:
    """lldpd would go on listening to a port that was removed and made anew between two looks."""
    for device in devices:
        sandbox.check(device, [f"{BIN_DIR}/lldpcli", "update"])
