"""The command line of `lab`."""

import argparse
import os
import signal
import sys
from collections.abc import Callable

from . import commands
from .congestion import Load
from .daemons import SERVERS
from .errors import LabError, UsageError
from .lab import SERVER_NODE
from .spec import RECOVERY_MODES, TOPOLOGIES, Spec
from .throttle import DEFAULT_MEGABITS

_ACTIONS = ["start", "stop", "restart", "kill", "freeze", "thaw"]
_LINK_HELP = "'a:p->b:q', both directions as 'a:p<->b:q' or a:p, or every link of a device"
_SHAPE = {
    "tiers": "tiers of switches, 2 or 3",
    "hosts": "hosts",
    "rails": "NICs per host",
    "hosts_per_leaf": "hosts that share their leaves; with 3 tiers they form a pod",
    "spines": "spines, per pod with 3 tiers",
    "cables": "parallel cables from a leaf to each spine",
    "cores": "cores above each spine, with 3 tiers",
}


def main(argv: list[str]) -> int:
    vm = argv[:1] == ["vm"]
    options = _parse(argv[1:] if vm else argv, vm)
    # Unwind as for Ctrl-C, so that the lab is gone before this process is.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        code = int(options.handler(options))
        sys.stdout.flush()
        return code
    except LabError as error:
        print(f"lab: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Keep the flush at exit from failing in turn.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _parse(argv: list[str], vm: bool) -> argparse.Namespace:
    parser = _parser(vm)
    # argparse would claim the options in `lab cli --help` for itself.
    for length in (1, 2, 3):
        if argv[length - 1:length] == ["cli"] and (length == 1 or argv[0].startswith("--name")):
            return parser.parse_args(argv[:length], argparse.Namespace(argv=argv[length:]))
    return parser.parse_args(argv)


def _parser(vm: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lab vm" if vm else "lab",
        description="A GPU fabric in miniature, with fabricscope running on it.",
        epilog="`lab COMMAND` uses network namespaces and UDP probes. `lab vm COMMAND` uses a "
               "QEMU VM and RDMA probes over Soft-RoCE. The manual is docs/lab.md.")
    parser.set_defaults(vm=vm)
    parser.add_argument("--name", default="vm" if vm else "lab",
                        help="which lab, to have several up at once (default: %(default)s)")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, handler: Callable[[argparse.Namespace], int],
            summary: str) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=summary)
        command.set_defaults(handler=handler)
        return command

    _add_shape(add("demo", commands.run_demo, "break a link in a new lab and show the diagnosis"),
               vm)
    up = add("up", commands.up, "start a lab, and wait until probes cover every link")
    up.add_argument("--foreground", action="store_true", help="stay, and end the lab on Ctrl-C")
    run = add("run", commands.run, f"start a lab, run a command on {SERVER_NODE}, and end the lab")
    for command in (up, run):
        command.add_argument("--bare", action="store_true", help="start no daemons")
        _add_shape(command, vm)
    run.add_argument("argv", nargs=argparse.REMAINDER, metavar="COMMAND...")
    add("down", commands.down, "end the lab")
    add("status", commands.status, "show the daemons and the injected faults")
    add("links", commands.links, "list every directed link")

    command = add("break", commands.break_links, "silently drop packets")
    command.add_argument("link", metavar="LINK", help=_LINK_HELP)
    command.add_argument("--loss", type=float, default=100, metavar="PCT",
                         help="percent to drop (default: 100)")
    command.add_argument("--larger-than", type=int, metavar="BYTES",
                         help="drop only IP packets above this size")
    command.add_argument("--ports", type=float, metavar="PCT",
                         help="drop only packets from this percentage of UDP source ports")
    command.add_argument("--dscp", type=int, metavar="N", help="drop only packets of this class")
    command = add("congest", commands.congest, "overflow a switch's queue with background traffic")
    command.add_argument("link", metavar="LINK", help="'switch:p->b:q'")
    command.add_argument("--load", type=float, default=Load.percent, metavar="PCT",
                         help="traffic offered, in percent of what fits (default: %(default)s)")
    command.add_argument("--seconds", type=float, default=Load.seconds, metavar="N",
                         help="how long it lasts (default: %(default)s)")
    command = add("throttle", commands.throttle, "silently limit a link's rate, behind a queue")
    command.add_argument("link", metavar="LINK", help="'a:p->b:q'")
    command.add_argument("--rate", type=float, default=DEFAULT_MEGABITS, metavar="MBPS",
                         help="megabits a second (default: %(default)g)")
    command = add("heal", commands.heal, "mend links, by default all of them")
    command.add_argument("link", nargs="?", metavar="LINK", help=_LINK_HELP)
    command = add("cable", commands.cable, "take a cable down or up, with routing following")
    command.add_argument("state", choices=["down", "up"])
    command.add_argument("cable", metavar="CABLE", help="'a:p<->b:q' or a:p")
    command = add("power", commands.power, "switch a host or a switch off or on")
    command.add_argument("state", choices=["off", "on"])
    command.add_argument("device", metavar="DEVICE")
    command = add("swap", commands.swap, "exchange the plugs in two ports, with routing following")
    command.add_argument("ports", nargs=2, metavar="DEVICE:PORT")
    command = add("seed", commands.seed, "give switches one ECMP hash seed, or each its own again")
    command.add_argument("switches", nargs="+", metavar="SWITCH")
    command.add_argument("--shared", type=int, metavar="N",
                         help="the seed for all of them (default: each its own)")
    command = add("nic", commands.nic, "take a host's NIC down, or bring it up with its routes")
    command.add_argument("state", choices=["down", "up"])
    command.add_argument("nic", metavar="HOST:PORT")

    summary = "run a ring all-reduce across the hosts, and disturb it"
    _add_job_actions(subparsers.add_parser("job", help=summary, description=summary))
    summary = "send flows from chosen source ports, as a job"
    actions = subparsers.add_parser("streams", help=summary, description=summary).add_subparsers(
        dest="action", required=True, metavar="ACTION")
    command = actions.add_parser("start", help="start these flows, in place of any others")
    command.add_argument("flows", nargs="+", metavar="SRC,DST,PORT",
                         help="as in gpu-01:eth0,gpu-03:eth0,61000")
    command.set_defaults(handler=commands.start_streams)
    actions.add_parser("stop", help="end them").set_defaults(handler=commands.stop_streams)

    command = add("agent", commands.control, "start, stop or disturb a host's agent or a poller")
    command.add_argument("action", choices=_ACTIONS)
    command.add_argument("daemon", metavar="HOST")
    for server in SERVERS:
        command = add(server, commands.control, f"start, stop or disturb the {server}")
        command.add_argument("action", choices=_ACTIONS)
        command.set_defaults(daemon=server)
    command = add("logs", commands.logs, "print the daemons' logs")
    command.add_argument("daemons", nargs="*", metavar="NAME",
                         help="collector, analyzer, a host, a poller or rank-N")

    add("cli", commands.cli, "run `fabricscope` with the arguments that follow")
    command = add("exec", commands.execute, f"run a command on a host, a switch or {SERVER_NODE}")
    command.add_argument("node", metavar="NODE")
    command.add_argument("argv", nargs=argparse.REMAINDER, metavar="COMMAND...")
    add("check", commands.check, "exit 1 with the reason if this machine cannot run the lab")
    return parser


def _add_job_actions(command: argparse.ArgumentParser) -> None:
    actions = command.add_subparsers(dest="action", required=True, metavar="ACTION")
    action = actions.add_parser("start", help="start a rank on each host, and declare the job")
    action.add_argument("--id", default="ring", help="the job's id (default: %(default)s)")
    action.set_defaults(handler=commands.start_job)
    action = actions.add_parser("slow", help="make one rank compute for longer")
    action.add_argument("rank", type=int, metavar="RANK")
    action.add_argument("--factor", type=float, default=2, metavar="N",
                        help="how many times as long; 1 restores it (default: %(default)s)")
    action.set_defaults(handler=commands.slow_rank)
    for name, summary in (("freeze", "stop one rank with SIGSTOP"), ("thaw", "let it go on")):
        action = actions.add_parser(name, help=summary)
        action.add_argument("rank", type=int, metavar="RANK")
        action.set_defaults(handler=commands.signal_rank)
    actions.add_parser("stop", help="end the job").set_defaults(handler=commands.stop_job)


def _add_shape(command: argparse.ArgumentParser, vm: bool) -> None:
    defaults = Spec.for_vm() if vm else Spec()
    group = command.add_argument_group("the fabric")
    for name, summary in _SHAPE.items():
        group.add_argument("--" + name.replace("_", "-"), type=int, metavar="N",
                           default=getattr(defaults, name),
                           help=summary + " (default: %(default)s)")
    group.add_argument("--ipv6", action="store_true", help="address the fabric with IPv6 only")
    group.add_argument("--no-hash-seeds", dest="hash_seeds", action="store_false",
                       help="hash as on a kernel before 6.11")
    group.add_argument("--topology", choices=TOPOLOGIES, default="file",
                       help="what the collector is given; a sheet has no addresses (default: file)")
    group.add_argument("--recovery", choices=RECOVERY_MODES, default="off",
                       help="give the analyzer a hook that reroutes (default: off)")
    group.add_argument("--tls", action="store_true", help="make an authority, and enrol the agents")
    group.add_argument("--silent", action="store_true", help="let no switch answer a trace")
    group.add_argument("--label", dest="labels", action="append", default=[], metavar="HOST=LABEL",
                       help="give a label to the agents of the hosts that match")
    group.add_argument("--swap", dest="swaps", action="append", default=[], nargs=2,
                       metavar="DEVICE:PORT", help="start with two plugs exchanged")
    if vm:
        group.add_argument("--srv6", action="store_true",
                           help="make each rail a plane that forwards by SRv6 micro-segments")
        group.add_argument("--netdev-names", action="store_true",
                           help="name host ports by interface instead of RDMA device")
    else:
        group.add_argument("--no-snmp", dest="snmp", action="store_false",
                           help="run no snmpd on the switches, and no pollers")
        group.add_argument("--lldp", action="store_true", help="run lldpd on every device")
