"""A bed in QEMU, on Debian's kernel, which has Soft-RoCE.

The guest has no network card and no disk. It sees this machine's files read-only, so it runs the
same programs and libraries.
"""

import os
import platform
from pathlib import Path

from . import vm_image
from .bed import PATH, SUPERVISOR, Bed, require_tools
from .errors import Unavailable


def check() -> None:
    """Raises Unavailable unless the bed can run here. Fetches the kernel the first time."""
    if platform.machine() != "x86_64":
        raise Unavailable("the VM runs this machine's programs, so it needs an x86-64 machine")
    require_tools(["qemu-system-x86_64", "setpriv", "ip", "rdma", "nft"], "vm")
    vm_image.prepare()


def start(system: Path | None = None) -> Bed:
    """`system` is a tar file of a root, whose systemd is then the first process."""
    check()
    kernel, initramfs = vm_image.prepare()
    kvm = ["-accel", "kvm"] if _kvm_is_usable() else []
    argv = [
        # A guest that hangs would not notice that its driver has died.
        "setpriv", "--pdeathsig", "KILL",
        "qemu-system-x86_64", *kvm, "-accel", "tcg", "-smp", "2", "-m", "2048",
        "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
        "-kernel", str(kernel), "-initrd", str(initramfs),
        "-append", "console=ttyS0 quiet panic=-1 mitigations=off systemd.mask=getty.target",
        "-chardev", "file,id=console,path=/dev/stderr,append=on", "-serial", "chardev:console",
        "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
        "-chardev", "socket,id=control,fd=0",
        "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=control,nr=1",
        "-device", "virtio-rng-pci",
    ]
    command = ["/usr/bin/env", f"PATH={PATH}", *SUPERVISOR]
    # As a file the arguments need no quoting for the kernel's command line; QEMU doubles commas.
    argv += ["-fw_cfg", "name=opt/lab/command,string=" + "\n".join(command).replace(",", ",,")]
    if system:
        argv += ["-fw_cfg", "name=opt/lab/system,string=" + str(system).replace(",", ",,")]
    # The guest holds nothing worth a clean shutdown.
    return Bed(argv, start_timeout_s=180, stop_timeout_s=0)


def _kvm_is_usable() -> bool:
    # Some cloud machines offer /dev/kvm without the hardware, and a stock kernel hangs on it.
    hardware = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
    return bool(hardware) and os.access("/dev/kvm", os.R_OK | os.W_OK)
