"""The VM's kernel and initramfs, made from Debian packages without installing them."""

import hashlib
import lzma
import re
import stat
import subprocess
import tarfile
from pathlib import Path

from .bed import require_tools
from .errors import LabError, Unavailable
from .unpacked import cached, download, package_tool

# Debian 12's default kernel, 6.1, has no ECMP hash seed.
_KERNEL_PACKAGE = "linux-image-6.12-amd64"
# The guest has no modprobe. Dependencies are added, but not those on crypto algorithms.
_MODULES = ["crc32_generic", "crc32c_generic", "virtio_pci", "virtio_console", "virtio_rng",
            "qemu_fw_cfg", "9pnet_virtio", "9p", "veth", "sch_netem", "nf_tables", "nft_numgen",
            "ib_uverbs", "rdma_rxe"]
_INIT = Path(__file__).with_name("vm_init.sh")


def prepare() -> tuple[Path, Path]:
    """The kernel and the initramfs, from the user's cache if they are there."""
    recipe = hashlib.sha256(Path(__file__).read_bytes() + _INIT.read_bytes()).hexdigest()[:12]
    image = cached(f"vm-{recipe}", "kernel for the VM", _build)
    return image / "vmlinuz", image / "initramfs"


def _build(scratch: Path) -> Path:
    require_tools(["apt-cache", "apt-get", "dpkg-deb"], "vm")
    versioned = re.search(r"Depends: (linux-image-\S+)",
                          package_tool(["apt-cache", "depends", _KERNEL_PACKAGE], scratch))
    if versioned is None:
        raise Unavailable(f"apt knows no kernel behind {_KERNEL_PACKAGE}; run `apt-get update`")
    files: dict[str, bytes] = {}
    # Installing busybox-static would displace the busybox that boots this machine.
    for package in download([versioned[1], "busybox-static"], scratch):
        files |= _unpack(package, r"boot/vmlinuz-|bin/busybox$|\.ko\.xz$")

    compressed = {name.removesuffix(".ko.xz").replace("-", "_"): data
                  for name, data in files.items() if name.endswith(".ko.xz")}
    modules: dict[str, bytes] = {}
    for name in _MODULES:
        _add_module(name, compressed, modules)
    contents = {"init": _INIT.read_bytes(), "busybox": files["busybox"]}
    for order, (name, data) in enumerate(modules.items()):
        contents[f"{order:02}-{name}.ko"] = data

    image = scratch / "image"
    image.mkdir()
    (image / "initramfs").write_bytes(_cpio(contents))
    (image / "vmlinuz").write_bytes(next(data for name, data in files.items()
                                         if name.startswith("vmlinuz-")))
    return image


def _unpack(package: Path, pattern: str) -> dict[str, bytes]:
    """The files whose paths match, by base name."""
    files = {}
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as dpkg:
        with tarfile.open(fileobj=dpkg.stdout, mode="r|") as archive:
            for member in archive:
                if member.isfile() and re.search(pattern, member.name):
                    file = archive.extractfile(member)
                    assert file is not None
                    files[Path(member.name).name] = file.read()
        dpkg.communicate()
    if dpkg.returncode != 0:
        raise LabError(f"cannot unpack {package.name}")
    return files


def _add_module(name: str, compressed: dict[str, bytes], ordered: dict[str, bytes]) -> None:
    """Appends a module after those it depends on. One without a file is built in."""
    if name in ordered or name not in compressed:
        return
    data = lzma.decompress(compressed[name])
    for dependencies in re.findall(rb"\0depends=([\w,-]+)\0", data):
        for dependency in dependencies.decode().replace("-", "_").split(","):
            _add_module(dependency, compressed, ordered)
    ordered[name] = data


def _cpio(files: dict[str, bytes]) -> bytes:
    """A flat archive of executable files, in the "newc" format that the kernel unpacks."""
    archive = bytearray()
    for inode, (name, data) in enumerate([*files.items(), ("TRAILER!!!", b"")], start=1):
        fields = [inode, stat.S_IFREG | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
        header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in (header.encode(), data):
            archive += part + bytes(-len(part) % 4)
    return bytes(archive)
