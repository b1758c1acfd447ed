"""Debian's lldpd on each device. A switch's also serves LLDP-MIB through its snmpd."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import snmp, unpacked
from .errors import Unavailable
from .fabric import Fabric, Port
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
_PORTS = "swp*,eth*"


def find_lldpd() -> Path:
    """Fetches it the first time. Raises Unavailable without it."""
    for name in _WRAPPERS:
        if not any(Path("/usr/lib").glob(f"*/lib{name}.so")):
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
            str(lldpd), "-d", "-u", f"{_FOLDER}/{device}.socket", "-I", _PORTS,
            "-L", str(lldpd.with_name("lldpcli")), "-O", f"{_FOLDER}/{device}.conf", *options,
        ], f"{DIRECTORY}/lldpd-{device}.log")


@contextmanager
def leaving_alone(ports: Sequence[Port], sandbox: Sandbox) -> Iterator[None]:
    """lldpd would stay deaf on a port that was removed and made anew between two of its looks."""
    devices = {port.device for port in ports}
    configure = [f"{BIN_DIR}/lldpcli", "configure", "system", "interface", "pattern"]
    for device in devices:
        others = "".join(f",!{port.interface}" for port in ports if port.device == device)
        sandbox.check(device, [*configure, _PORTS + others])
    try:
        yield
    finally:
        for device in devices:
            sandbox.check(device, [*configure, _PORTS])
