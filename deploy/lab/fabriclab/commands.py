"""What each `lab` command does. Each returns the exit code."""

import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields

from . import demo, keeper, lldp, namespace_bed, vm_bed
from .bed import PATH
from .congestion import Load
from .daemons import SERVERS
from .errors import UsageError
from .faults import Fault
from .lab import SERVER_NODE, Lab
from .sandbox import inside
from .spec import Spec
from .streams import JOB, Stream

_VM_COMMAND_TIMEOUT_S = 3600


def check(options: Namespace) -> int:
    if options.vm:
        vm_bed.check()
    else:
        namespace_bed.check()
    return 0


def run_demo(options: Namespace) -> int:
    demo.run(_spec(options))
    return 0


def up(options: Namespace) -> int:
    spec = _spec(options)
    listener = keeper.claim(options.name)
    ready_reader, ready_writer = os.pipe()
    if not options.foreground and (child := os.fork()):
        os.close(ready_writer)
        return 0 if os.read(ready_reader, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    # Until it detaches, the child shares the terminal, and so the user's Ctrl-C.
    with Lab.start(spec, daemons=not options.bare) as lab:
        print(f"The lab {options.name!r} is up: {demo.describe(lab)}.", flush=True)
        if not options.bare:
            lab.wait_until_warm()
            print("Probes are flowing." if spec.silent else "Probes cover every link.", flush=True)
        if not options.foreground:
            os.write(ready_writer, b".")
            _detach()
        keeper.serve(listener, lab.sandbox.channel)
    return 0


def down(options: Namespace) -> int:
    keeper.take_down(options.name)
    return 0


def run(options: Namespace) -> int:
    argv = _command(options)
    with Lab.start(_spec(options), daemons=not options.bare) as lab:
        if not options.bare:
            lab.wait_until_warm()
        return _execute(lab, SERVER_NODE, argv)


def status(options: Namespace) -> int:
    lab = _attach(options)
    print(f"{demo.describe(lab)}, {'in a VM' if lab.spec.vm else 'in network namespaces'}")
    print(f"The switches {'answer' if lab.spec.snmp else 'do not answer'} SNMP.\n")
    states = lab.daemons.states()
    for name in lab.daemons.names:
        state = ("not started" if name not in states
                 else "running" if states[name] is None else f"exited {states[name]}")
        print(f"{name:<10} {lab.daemons.address(name):<17} {state}")
    faults = [f"{link} {fault}" for link, fault in lab.faults.active().items()]
    faults += [f"{link} is congested" for link in lab.congestion.active()]
    faults += [f"{link} {_throttled(rate)}" for link, rate in lab.throttles.active().items()]
    faults += [f"{cable.cable_name} is down" for cable in lab.network.cables_down()]
    faults += [f"{cable.cable_name} is out of routing" for cable in lab.network.drained()]
    faults += [f"{cable.cable_name} is not as planned" for cable in lab.fabric.cables
               if not lab.fabric.is_planned(cable)]
    if job := lab.job.running():
        print(f"\nThe job {job} is running.")
    print("\n" + "\n".join(faults or ["No link is broken."]))
    return 0


def links(options: Namespace) -> int:
    lab = _attach(options)
    faults = lab.faults.active()
    congested = lab.congestion.active()
    throttled = lab.throttles.active()
    down = lab.network.cables_down()
    width = max(len(str(link)) for link in lab.fabric.links)
    for link in lab.fabric.links:
        loss = f"  {faults[str(link)]}" if str(link) in faults else ""
        if link in congested:
            loss += "  is congested"
        if str(link) in throttled:
            loss += f"  {_throttled(throttled[str(link)])}"
        if link in down or link.reverse in down:
            loss = "  is down"
        print(f"{link!s:<{width}}  {link.source.address} -> {link.target.address}{loss}")
    return 0


def break_links(options: Namespace) -> int:
    fault = Fault(options.loss, options.larger_than, options.ports, options.dscp)
    for link in _attach(options).faults.inject(options.link, fault):
        print(f"{link} {fault}")
    return 0


def congest(options: Namespace) -> int:
    load = Load(options.load, options.seconds)
    lab = _attach(options)
    if len(lab.fabric.select(options.link)) == 1:
        lab.throttles.stop(options.link)
    link = lab.congestion.start(options.link, load)
    print(f"{link} is offered {load.percent:g}% of what it can carry, for {load.seconds:g} s")
    return 0


def throttle(options: Namespace) -> int:
    link = _attach(options).throttles.start(options.link, options.rate)
    print(f"{link} {_throttled(options.rate)}")
    return 0


def heal(options: Namespace) -> int:
    lab = _attach(options)
    links = [*lab.faults.heal(options.link), *lab.throttles.stop(options.link),
             *lab.congestion.stop(options.link)]
    healed = [f"{link} is healed" for link in dict.fromkeys(links)]
    print("\n".join(healed or ["Nothing to heal."]))
    return 0


def cable(options: Namespace) -> int:
    changed = _attach(options).network.set_cable_up(options.cable, options.state == "up")
    print(f"{changed.cable_name} is {options.state}")
    return 0


def power(options: Namespace) -> int:
    _attach(options).power(options.device, options.state == "on")
    print(f"{options.device} is {options.state}")
    return 0


def seed(options: Namespace) -> int:
    _attach(options).network.set_hash_seed(options.switches, options.shared)
    for switch in options.switches:
        print(f"{switch} hashes with "
              f"{f'the seed {options.shared}' if options.shared else 'its own seed'}")
    return 0


def swap(options: Namespace) -> int:
    for plugged in _attach(options).swap(*options.ports):
        print(f"{plugged.cable_name} is plugged in")
    return 0


def nic(options: Namespace) -> int:
    _attach(options).network.set_nic_up(options.nic, options.state == "up")
    return 0


def start_job(options: Namespace) -> int:
    lab = _attach(options)
    lab.job.start(options.id)
    print(f"The job {options.id} is running.")
    for rank, host in enumerate(lab.fabric.hosts):
        path = "" if lab.spec.ipv6 else f", and sends over {' '.join(map(str, lab.job.path(rank)))}"
        print(f"Rank {rank} is on {host}{path}")
    return 0


def start_streams(options: Namespace) -> int:
    streams = [Stream.parse(it) for it in options.flows]
    lab = _attach(options)
    lab.streams.start(streams)
    print(f"The job {JOB} is running.")
    for it in streams:
        links = " ".join(map(str, lab.streams.path(it))) or "one switch"
        print(f"{it.src} sends to {it.dst} over {links}")
    return 0


def stop_streams(options: Namespace) -> int:
    _attach(options).streams.stop()
    print(f"The job {JOB} has ended.")
    return 0


def slow_rank(options: Namespace) -> int:
    _attach(options).job.slow(options.rank, options.factor)
    print(f"Rank {options.rank} computes for {options.factor:g} times as long as it did at first.")
    return 0


def signal_rank(options: Namespace) -> int:
    getattr(_attach(options).job, options.action)(options.rank)
    return 0


def stop_job(options: Namespace) -> int:
    print(f"The job {_attach(options).job.stop()} has ended.")
    return 0


def control(options: Namespace) -> int:
    if options.command == "agent" and options.daemon in SERVERS:
        raise UsageError(f"{options.daemon} is no host; use `lab {options.daemon} ACTION`")
    getattr(_attach(options).daemons, options.action)(options.daemon)
    return 0


def logs(options: Namespace) -> int:
    daemons = _attach(options).daemons
    for name in options.daemons or daemons.names:
        for line in daemons.log(name).splitlines():
            print(line if len(options.daemons) == 1 else f"{name:<10} {line}")
    return 0


def cli(options: Namespace) -> int:
    lab = _attach(options)
    return _execute(lab, SERVER_NODE, lab.cli_command(*options.argv))


def execute(options: Namespace) -> int:
    return _execute(_attach(options), options.node, _command(options))


def _throttled(megabits: float) -> str:
    return f"is throttled to {megabits:g} Mb/s"


def _spec(options: Namespace) -> Spec:
    return Spec(**{field.name: getattr(options, field.name)
                   for field in fields(Spec) if hasattr(options, field.name)})


def _attach(options: Namespace) -> Lab:
    return Lab.attach(keeper.connect(options.name))


def _command(options: Namespace) -> list[str]:
    argv = list(options.argv[1:] if options.argv[:1] == ["--"] else options.argv)
    if not argv:
        raise UsageError("name a command to run")
    return argv


def _execute(lab: Lab, node: str, argv: Sequence[str]) -> int:
    """Runs a user's command in their directory, with the programs on its PATH."""
    path = f"{lab.spec.bin_dir}:{lldp.BIN_DIR}:{PATH}"
    argv = ["env", f"--chdir={os.getcwd()}", f"PATH={path}", *argv]
    if lab.spec.vm:
        outcome = lab.run(node, argv, _VM_COMMAND_TIMEOUT_S)
        sys.stdout.write(outcome.stdout)
        sys.stderr.write(outcome.stderr)
        code = outcome.code
    else:
        code = subprocess.run(
            [*namespace_bed.enter_command(lab.bed_pid), *inside(lab.namespace(node), argv)],
            env={**os.environ, "PATH": PATH}).returncode
    return code if code >= 0 else 128 - code


def _detach() -> None:
    os.setsid()
    os.chdir("/")
    with open(os.devnull, "r+b") as null:
        for descriptor in range(3):
            os.dup2(null.fileno(), descriptor)
