"""Debian packages, one for each component of the install."""

import gzip
import hashlib
import os
from dataclasses import dataclass
from email.utils import formatdate
from pathlib import Path

from .release import CLI11_TERMS, PACKAGING, Release, write
from .tools import run

# procps has the /bin/kill by which a unit reloads.
_SERVICE_NEEDS = ("procps", "systemd | systemd-sysusers", "systemd | systemd-tmpfiles")


@dataclass(frozen=True)
class Package:
    component: str
    summary: str
    description: str
    daemons: tuple[str, ...] = ()
    depends: tuple[str, ...] = ()  # beyond the libraries that it links
    suggests: tuple[str, ...] = ()
    loaded_by: tuple[str, ...] = ()  # of a module

    @property
    def name(self) -> str:
        return f"fabricscope-{self.component}"


PACKAGES = (
    Package("agent", "fabric prober and counter reader for GPU hosts",
            "It probes the RDMA fabric from each NIC, reads NIC and switch counters,\n"
            "and reports to the collector.",
            daemons=("agent",), depends=("ibverbs-providers", *_SERVICE_NEEDS),
            suggests=("fabricscope-cli", "fabricscope-gnmi", "fabricscope-snmp", "lldpd")),
    Package("server", "fabric telemetry collector and failure analyzer",
            "The collector plans probes and keeps the evidence. The analyzer names the\n"
            "faulty link, NIC, switch or host, and can act through the hooks included.",
            daemons=("collector", "analyzer"),
            depends=("fabricscope-cli (>= {version})", *_SERVICE_NEEDS),
            suggests=("fabricscope-gnmi",)),
    Package("cli", "command line for fabric failure diagnosis",
            "It queries the analyzer, makes credentials, imports topologies and\n"
            "diagnoses jobs from their files. The manual is included."),
    Package("gnmi", "gNMI module for fabricscope",
            "It lets an agent poll switches, and a hook disable their ports, over gNMI.\n"
            "It is apart because of the many libraries that gRPC needs.",
            loaded_by=("agent", "server")),
    Package("snmp", "SNMP module for fabricscope",
            "It lets an agent poll switches over SNMP. It is apart because net-snmp's\n"
            "library depends on Perl.",
            loaded_by=("agent",)),
)


def build_deb(package: Package, release: Release, scratch: Path, output: Path) -> Path:
    root = scratch / "debian" / package.name
    release.install(package.component, "/usr", root)
    if package.daemons:
        # Debian 12's own tools look for units under /lib alone.
        (root / "lib").mkdir()
        (root / "usr/lib/systemd").rename(root / "lib/systemd")
    _add_documents(package, release, root)

    files = sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file())
    control = root / "DEBIAN"
    write(control / "control", _control(package, release, root, files))
    write(control / "md5sums", "".join(
        f"{hashlib.md5((root / it).read_bytes(), usedforsecurity=False).hexdigest()}  {it}\n"
        for it in files if it.parts[0] != "etc"))
    if package.daemons:
        write(control / "conffiles", "".join(f"/{it}\n" for it in files if it.parts[0] == "etc"))
        scripts = ["postinst", "prerm", "postrm"]
        for script in scripts + ["preinst"] * ("agent" in package.daemons):
            text = (PACKAGING / "debian" / f"{script}.sh").read_text()
            write(control / script, text.replace("@PACKAGE@", package.name)
                  .replace("@DAEMONS@", " ".join(package.daemons)), 0o755)

    deb = output / f"{package.name}_{release.full_version}_{release.architecture}.deb"
    run("dpkg-deb", "--root-owner-group", "-Zzstd", "-z9", "--build", root, deb,
        SOURCE_DATE_EPOCH=str(release.time))
    return deb


def _maintainer() -> str:
    return (f"{os.environ.get('DEBFULLNAME') or 'Local build'} "
            f"<{os.environ.get('DEBEMAIL') or 'root@localhost'}>")


def _add_documents(package: Package, release: Release, root: Path) -> None:
    for page in list(root.glob("usr/share/man/*/*")):
        write(page.with_name(page.name + ".gz"), gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()
    folder = root / "usr/share/doc" / package.name
    write(folder / "copyright", (PACKAGING / "debian/copyright").read_text())
    write(folder / "copyright.CLI11", CLI11_TERMS.read_bytes())
    changelog = (f"fabricscope ({release.full_version}) bookworm; urgency=medium\n\n"
                 f"  * Build of fabricscope {release.version}.\n\n"
                 f" -- {_maintainer()}  {formatdate(release.time)}\n")
    write(folder / "changelog.Debian.gz", gzip.compress(changelog.encode(), mtime=0))


def _control(package: Package, release: Release, root: Path, files: list[Path]) -> str:
    depends = [_library_packages(root), *package.depends]
    fields = {
        "Package": package.name,
        "Source": "fabricscope",
        "Version": release.full_version,
        "Architecture": release.architecture,
        "Maintainer": _maintainer(),
        "Installed-Size": str(sum(-(-(root / it).stat().st_size // 1024) for it in files)),
        "Depends": ", ".join(depends).format(version=release.full_version),
        "Suggests": ", ".join(package.suggests),
        "Section": "net",
        "Priority": "optional",
        "Description": f"{package.summary}\n{package.description}".replace("\n", "\n "),
    }
    if package.loaded_by:
        # The module and the programs that load it share C++ types.
        fields["Breaks"] = ", ".join(f"fabricscope-{it} ({relation} {release.full_version})"
                                     for it in package.loaded_by for relation in ("<<", ">>"))
    return "".join(f"{key}: {value}\n" for key, value in fields.items() if value)


def _library_packages(root: Path) -> str:
    # dpkg-shlibdeps insists on a source package around the files.
    write(root.parent / "control", "Source: fabricscope\n")
    (root / "DEBIAN").mkdir()
    programs = [*root.glob("usr/bin/*"), *root.glob("usr/lib/fabricscope/*.so")]
    output = run("dpkg-shlibdeps", "-O", *programs, cwd=root.parents[1])
    return output.strip().removeprefix("shlibs:Depends=")
