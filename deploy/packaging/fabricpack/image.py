"""The bundle as an image of one layer, in a tar file of the OCI image layout."""

import gzip
import hashlib
import json
import shutil
import time
from pathlib import Path
from typing import Any

from .archive import tar_of
from .bundle import ENVIRONMENT, PREFIX, add_program
from .release import Release, write

# As in the DaemonSet. It is above the ids that hosts give to people.
_USER = 65532
_STATE = "/var/lib/fabricscope/agent"
_MEDIA = "application/vnd.oci.image"


def build_image(release: Release, bundle: Path, scratch: Path, output: Path) -> Path:
    root, layout = scratch / "root", scratch / "layout"
    shutil.copytree(bundle, root)
    # The kubelet makes a hostPath for root, so the DaemonSet first gives it to the agent.
    add_program(Path("/bin/chown"), root)
    write(root / "etc/passwd", f"root:x:0:0::/:\nfabricscope-agent:x:{_USER}:{_USER}::/:\n")
    write(root / "etc/group", f"root:x:0:\nfabricscope-agent:x:{_USER}:\n")
    write(root / "etc/nsswitch.conf", "hosts: files dns\n")
    for folder in ("dev", "proc", "sys", "etc/libibverbs.d", _STATE[1:]):
        (root / folder).mkdir(parents=True)

    def add_blob(kind: str, content: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(content).hexdigest()
        write(layout / "blobs/sha256" / digest, content)
        return {"mediaType": f"{_MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}

    files = tar_of(root, release.time)
    layer = add_blob("layer.v1.tar+gzip", gzip.compress(files, compresslevel=6, mtime=0))
    config = add_blob("config.v1+json", _json(_config(release, files)))
    manifest = add_blob("manifest.v1+json", _json({
        "schemaVersion": 2, "mediaType": f"{_MEDIA}.manifest.v1+json",
        "config": config, "layers": [layer]}))
    manifest["annotations"] = {
        "org.opencontainers.image.ref.name": release.full_version,
        "io.containerd.image.name": f"localhost/fabricscope-agent:{release.full_version}"}
    write(layout / "index.json", _json({"schemaVersion": 2, "manifests": [manifest]}))
    write(layout / "oci-layout", _json({"imageLayoutVersion": "1.0.0"}))

    image = output / f"fabricscope-agent_{release.full_version}_{release.architecture}.oci.tar"
    write(image, tar_of(layout, release.time))
    return image


def _config(release: Release, files: bytes) -> dict[str, Any]:
    environment = {"PATH": f"{PREFIX}/bin", **ENVIRONMENT}
    return {
        "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(release.time)),
        # Go and Debian agree on amd64 and arm64.
        "architecture": release.architecture,
        "os": "linux",
        "config": {"User": f"{_USER}:{_USER}",
                   "Entrypoint": [f"{PREFIX}/bin/fabricscope-agent", "--data-dir", _STATE],
                   "Env": [f"{key}={value}" for key, value in environment.items()],
                   "Labels": {"org.opencontainers.image.title": "fabricscope-agent",
                              "org.opencontainers.image.version": release.full_version}},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(files).hexdigest()}"]},
    }


def _json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, sort_keys=True).encode()
