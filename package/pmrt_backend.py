"""The PEP 517 backend that packs the tree of `make` as a wheel.

The wheel has no Python in it. Its files go to the environment's own bin, lib and include,
where mpi4py looks for an MPI. It needs nothing beyond the standard library, so that pip can
build it without an index.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_SOURCE = {"build", "dist", "target", "PKG-INFO"}

Entry = tuple[bytes, int]  # contents and permissions


def _version() -> str:
    found = re.search(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text("utf-8"), re.MULTILINE)
    if not found:
        raise SystemExit("Cargo.toml has no version")
    return found[1]


def _metadata() -> bytes:
    return (
        f"Metadata-Version: 2.1\nName: pmrt\nVersion: {_version()}\n"
        "Summary: An MPI for machines that are shared\n"
        "Description-Content-Type: text/markdown\n\n"
    ).encode() + (ROOT / "README.md").read_bytes()


def _stage() -> tuple[str, Path, list[str]]:
    """Builds the tree, and gives its architecture, its place and its files."""
    if sys.platform != "linux":
        raise SystemExit("pmrt runs on Linux only")
    for tool in ("make", os.environ.get("CARGO", "cargo"), os.environ.get("CC", "cc")):
        if not shutil.which(shlex.split(tool)[0]):
            raise SystemExit(f"building pmrt needs cargo, make and a C compiler: no {tool} in PATH")
    # An outer make shares its job slots through descriptors.
    subprocess.run(["make", "wheel-contents"], cwd=ROOT, check=True, close_fds=False)
    listing = ["make", "--silent", "--no-print-directory", "list"]
    words = subprocess.check_output(listing, cwd=ROOT, text=True, close_fds=False).split()
    return words[0], ROOT / words[1], words[2:]


def _tag(architecture: str, files: list[Path]) -> str:
    """Names the oldest glibc that loads these files (PEP 600), so that pip refuses an older one."""
    glibc = subprocess.check_output([ROOT / "package/oldest-glibc", *files], text=True)
    return f"py3-none-manylinux_{glibc.strip().replace('.', '_')}_{architecture}"


def _entry(tree: Path, name: str, forwarder: Path) -> Entry:
    """A wheel cannot hold links, so each becomes a small file that does the same."""
    path = tree / name
    if path.is_symlink() and name.startswith("bin/"):
        return forwarder.read_bytes(), 0o755
    if path.is_symlink() and name.endswith(".so"):
        # ldconfig knows a script by this comment.
        return f"/* GNU ld script */\nINPUT({os.readlink(path)})\n".encode(), 0o644
    return path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else 0o644


def _record(entries: dict[str, Entry], own_name: str) -> bytes:
    lines = []
    for name, (contents, _) in entries.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=")
        lines.append(f"{name},sha256={digest.decode()},{len(contents)}\n")
    return "".join([*lines, f"{own_name},,\n"]).encode()


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Builds pmrt, writes the wheel and gives its name."""
    architecture, tree, files = _stage()
    forwarder, stem = tree / "wheel/forward", f"pmrt-{_version()}"
    tag = _tag(architecture, [forwarder, *(tree / name for name in files)])
    about = f"Wheel-Version: 1.0\nGenerator: pmrt\nRoot-Is-Purelib: false\nTag: {tag}\n"
    entries = {f"{stem}.data/data/{name}": _entry(tree, name, forwarder) for name in files}
    entries[f"{stem}.dist-info/METADATA"] = _metadata(), 0o644
    entries[f"{stem}.dist-info/WHEEL"] = about.encode(), 0o644
    record = f"{stem}.dist-info/RECORD"
    entries[record] = _record(entries, record), 0o644

    wheel = Path(wheel_directory, f"{stem}-{tag}.whl")
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, (contents, permissions) in entries.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100000 | permissions) << 16
            archive.writestr(member, contents, zipfile.ZIP_DEFLATED)
    return wheel.name


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    """Lets pip resolve requirements before it builds anything. The tag is not known yet."""
    directory = Path(metadata_directory, f"pmrt-{_version()}.dist-info")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "METADATA").write_bytes(_metadata())
    return directory.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Writes the sources as a tarball that pip can build, and gives its name."""
    stem = f"pmrt-{_version()}"
    sources = [p for p in sorted(ROOT.iterdir()) if p.name not in NOT_SOURCE and p.name[0] != "."]
    tarball = Path(sdist_directory, f"{stem}.tar.gz")
    tarball.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(tarball, "w:gz") as archive, tempfile.NamedTemporaryFile() as metadata:
        for path in sources:
            if not (path / "pyvenv.cfg").exists():
                archive.add(path, f"{stem}/{path.name}", filter=_as_source)
        metadata.write(_metadata())
        metadata.flush()
        archive.add(metadata.name, f"{stem}/PKG-INFO", filter=_as_source)
    return tarball.name


def _as_source(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode |= 0o044
    return None if "__pycache__" in member.name else member


if __name__ == "__main__":
    print(Path(sys.argv[1], build_wheel(sys.argv[1])))
