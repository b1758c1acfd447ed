"""The tour that deploy/quickstart gives: break a link without a word, and see it named."""

import shlex
import time

from .errors import LabError
from .faults import Fault
from .lab import Lab
from .spec import Spec

_LOSS_PERCENT = 5


def describe(lab: Lab) -> str:
    fabric = lab.fabric
    return (f"{len(fabric.hosts)} hosts, {len(fabric.nic_links())} NICs, "
            f"{len(fabric.switch_tiers)} switches and {len(fabric.cables)} cables")


def run(spec: Spec) -> None:
    _say("Starting a fabric " + ("in a VM, over Soft-RoCE" if spec.vm else "of network namespaces"))
    with Lab.start(spec) as lab:
        _say(f"It has {describe(lab)}. Waiting for probes to cover every link")
        lab.wait_until_warm()
        _show(lab, "status")

        parallel = lab.fabric.between("leaf-0", f"spine-{spec.spines - 1}")
        link = str(parallel[-1])
        _say(f"Silently dropping {_LOSS_PERCENT}% of the packets on {link}")
        if len(parallel) > 1:
            print(f"    It is one direction of one of {len(parallel)} parallel cables. "
                  "fabricscope is not told.")
        broken_at = time.monotonic()
        lab.faults.inject(link, Fault(_LOSS_PERCENT))
        incident = lab.wait_for("an incident", lambda: lab.incidents("open"), 120)[0]
        elapsed_s = time.monotonic() - broken_at
        _show(lab, "incidents")
        _show(lab, "explain", incident["id"])

        suspect = incident["suspects"][0]["name"]
        if suspect != link:
            raise LabError(f"fabricscope suspects {suspect} first, but the fault is on {link}")
        _say(f"fabricscope named the broken link {elapsed_s:.1f} s after the fault began")
        lab.faults.heal()
    _say("Healed the link and took the lab down. `deploy/lab/lab up` starts one to play with.")


def _say(text: str) -> None:
    print(f"==> {text}", flush=True)


def _show(lab: Lab, *arguments: str) -> None:
    output = lab.sandbox.check(None, lab.cli_command(*arguments))
    print(f"\n$ fabricscope {shlex.join(arguments)}\n{output}", flush=True)
