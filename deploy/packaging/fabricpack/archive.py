"""Tar files that bear no trace of who made them, or where."""

import io
import tarfile
from pathlib import Path


def tar_of(folder: Path, time: int) -> bytes:
    """What `folder` holds, owned by root."""
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mtime = time
        return member

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=anonymous)
    return content.getvalue()
