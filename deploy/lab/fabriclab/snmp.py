"""Debian's snmpd on each switch, and what a poller needs to read them."""

import secrets
import sys

from . import unpacked
from .errors import Unavailable
from .fabric import Fabric
from .network import Network
from .sandbox import Sandbox, script
from .supervisor import DIRECTORY

_FOLDER = f"{DIRECTORY}/snmp"
_COMMUNITY_FILE = f"{_FOLDER}/community"
_IF_OUT_DISCARDS = ".1.3.6.1.2.1.2.2.1.19"
# The rest would watch this machine's processes and disks.
_MODULES = "system_mib,ifTable,ifXTable,ipAddressTable,vacm_conf,pass_persist"


def find_snmpd() -> str | None:
    """Fetches it the first time. A lab can do without it, and says so."""
    try:
        return str(unpacked.server("snmpd"))
    except (Unavailable, OSError) as error:
        print(f"lab: the switches' counters will not be read: {error}", file=sys.stderr)
        return None


def agentx_socket(switch: str) -> str:
    return f"{_FOLDER}/{switch}.agentx"


def start_servers(snmpd: str, fabric: Fabric, network: Network, sandbox: Sandbox) -> None:
    community = secrets.token_hex(8)
    sandbox.write(_COMMUNITY_FILE, community + "\n")
    # snmpd splits this command at spaces, which the checkout's path may have.
    *python, source = script("queue_drops")
    sandbox.write(f"{_FOLDER}/queue_drops.py", sandbox.read(source))
    sandbox.write(f"{_FOLDER}/snmpd.conf", (
        f"rocommunity {community} {network.management_address()}\n"
        f"master {'agentx' if fabric.spec.lldp else 'off'}\n"
        "dontLogTCPWrappersConnects yes\n"
        f"pass_persist -p 1 {_IF_OUT_DISCARDS} {' '.join(python)} {_FOLDER}/queue_drops.py "
        f"{_IF_OUT_DISCARDS}\n"))
    for switch in fabric.switch_tiers:
        sandbox.spawn(f"snmpd-{switch}", switch, [
            "env", "MIBS=", "MIBDIRS=", f"SNMP_PERSISTENT_DIR={_FOLDER}/{switch}",
            snmpd, "-f", "-Lo", "-C", "-c", f"{_FOLDER}/snmpd.conf", "-I", _MODULES,
            "-x", agentx_socket(switch),
            f"udp:{network.management_address(switch)}:161"], f"{DIRECTORY}/snmpd-{switch}.log")


def switch_entries(fabric: Fabric, network: Network) -> list[dict[str, str]]:
    """For `switches` in a poller's config."""
    return [{"name": switch, "profile": "snmp", "address": network.management_address(switch),
             "community_file": _COMMUNITY_FILE} for switch in fabric.switch_tiers]
