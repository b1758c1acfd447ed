"""The agent with a loader and libraries of its own, for any Linux that has none of Debian's."""

import re
import shutil
from pathlib import Path

from .release import CLI11_TERMS, LICENCE, Release, write
from .tools import PackagingError, run

# A program names its loader by an absolute path. Running the loader by hand would free the prefix,
# but make it /proc/self/exe, by which the agent reloads and finds its modules.
PREFIX = "/opt/fabricscope-agent"
# The host's OpenSSL config may name modules that this OpenSSL cannot load.
ENVIRONMENT = {"OPENSSL_CONF": "/dev/null"}
# Empty since glibc 2.34. A host's NSS module may still ask for them, and the host's own would need
# private symbols of the host's libc.
_GLIBC_STUBS = ("libdl.so.2", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1",
                "libnss_dns.so.2", "libnss_files.so.2")
_NOTICE = """\
fabricscope is under the Apache License 2.0, in LICENSE. The other programs and libraries here come
from these Debian 12 source packages. Their terms are in PACKAGE.copyright, and the texts that those
refer to are in common-licenses/. `apt-get source NAME=VERSION` or snapshot.debian.org gives each
one's source, which whoever passes this on must offer too.

"""


def build_bundle(release: Release, root: Path) -> None:
    """Fills PREFIX under `root`."""
    for component in ("agent", "gnmi", "snmp"):
        release.install(component, PREFIX, root)
    # It holds the config, of which share/ has a copy.
    shutil.rmtree(root / "etc")
    folder = root / PREFIX[1:]
    agent = folder / "bin/fabricscope-agent"

    libraries = _libraries_of(agent, *sorted(folder.glob("lib/fabricscope/*.so")))
    providers = _providers(libraries["libibverbs.so.1"].parent)
    libraries |= _libraries_of(*providers.values()) | providers
    libraries |= {name: libraries["libc.so.6"].with_name(name) for name in _GLIBC_STUBS}
    for name, source in libraries.items():
        write(folder / "lib" / name, source.read_bytes(), 0o755)

    # libibverbs looks in the host's folders only for a device that no loaded provider claims.
    run("patchelf", *(word for name in providers for word in ("--add-needed", name)), agent)
    _use_bundled_libraries(agent)
    write(folder / "share/licences/LICENSE", LICENCE.read_bytes())
    write(folder / "share/licences/README", _NOTICE)
    shutil.copytree("/usr/share/common-licenses", folder / "share/licences/common-licenses")
    _credit([*libraries.values(), CLI11_TERMS], folder)


def add_program(source: Path, root: Path) -> None:
    """Adds one of this machine's programs, which must need no library that the bundle lacks."""
    folder = root / PREFIX[1:]
    program = folder / "bin" / source.name
    write(program, source.read_bytes(), 0o755)
    _use_bundled_libraries(program)
    _credit([source], folder)


def _libraries_of(*programs: Path) -> dict[str, Path]:
    """All that they load, the loader too, by the names that they ask for."""
    listing = run("ldd", *programs, LD_LIBRARY_PATH="", LD_PRELOAD="")
    if missing := re.search(r"(\S+) => not found", listing):
        raise PackagingError(f"there is no {missing[1]}; run `deploy/packages build`")
    return {path.name: path for path in map(Path, re.findall(r"(/\S+) \(0x", listing))}


def _providers(libraries: Path) -> dict[str, Path]:
    found = {run("patchelf", "--print-soname", path).strip() or path.name: path
             for path in sorted(libraries.glob("libibverbs/lib*-rdmav*.so"))}
    if not found:
        raise PackagingError("there is no RDMA provider; run `deploy/packages build`")
    return found


def _use_bundled_libraries(program: Path) -> None:
    loader = Path(run("patchelf", "--print-interpreter", program).strip()).name
    run("patchelf", "--set-interpreter", f"{PREFIX}/lib/{loader}", program)
    # Unlike RUNPATH, RPATH serves the libraries' own needs too, and comes before LD_LIBRARY_PATH.
    run("patchelf", "--force-rpath", "--set-rpath", f"{PREFIX}/lib", program)


def _credit(files: list[Path], folder: Path) -> None:
    # dpkg knows a file under /usr or outside it, whichever its package said.
    patterns = ["*" + str(file.resolve()).removeprefix("/usr") for file in files]
    owners = {line.partition(": ")[0]
              for line in run("dpkg-query", "--search", *patterns).splitlines()}
    listing = run("dpkg-query", "--show", "--showformat",
                  r"${Package} ${source:Package}=${source:Version}\n", *owners)
    licences = folder / "share/licences"
    with open(licences / "README", "a", encoding="utf-8") as notice:
        for package, source in map(str.split, listing.splitlines()):
            terms = Path("/usr/share/doc") / package / "copyright"
            if not terms.exists():
                raise PackagingError(f"{terms} is missing; reinstall {package} with its documents")
            write(licences / f"{package}.copyright", terms.read_bytes())
            notice.write(f"{package:24} {source}\n")
