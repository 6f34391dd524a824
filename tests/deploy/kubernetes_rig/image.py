"""Makes container images from this machine's files, since the node has no network."""

from __future__ import annotations

import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import LIBRARY


def system_programs(*names: str) -> dict[str, Path]:
    return {f"/bin/{name}": Path(shutil.which(name) or name) for name in names}


def _libraries(files: Mapping[str, Path]) -> dict[str, Path]:
    """With those of libcotenant.so: they are parts of glibc, which any real image has whole."""
    ldd = ["ldd", LIBRARY, *files.values()]
    listing = subprocess.run(ldd, capture_output=True, text=True, check=False)
    return {path: Path(path) for path in re.findall(r"(/\S+) \(0x", listing.stdout)}


def write_image(
    archive: Path, name: str, files: Mapping[str, Path], command: Sequence[str] = ()
) -> None:
    """Writes what `docker save` would, for those files and the libraries that they link."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
        for inside, source in {**_libraries(files), **files}.items():
            tar.add(source, inside.lstrip("/"))
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Env": ["PATH=/usr/local/bin:/bin"], "Cmd": list(command)},
        "rootfs": {
            "type": "layers",
            "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"],
        },
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    with tarfile.open(archive, "w") as tar:
        for member, content in {
            "layer.tar": layer.getvalue(),
            "config.json": json.dumps(config).encode(),
            "manifest.json": json.dumps(manifest).encode(),
        }.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
