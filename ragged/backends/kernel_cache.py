"""The disk cache of compiled kernels, with one file for each kernel.

Each file starts with a checksum. A missing, unreadable or corrupt file counts as a cache miss, and
a failed write is ignored.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = 32


def folder(*settings: str) -> Path:
    """Return the cache folder.

    The path comes from ``RAGGED_CACHE_DIR``, or else from the first environment variable in
    `settings` that is set. The default is inside the user's cache folder.
    """
    for name in ("RAGGED_CACHE_DIR", *settings):
        if value := os.environ.get(name):
            return Path(value)
    caches = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(caches or os.path.expanduser("~/.cache"), "ragged-lod")


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _digest(path: Path, content: bytes) -> bytes:
    """Hash the content and the file's name, so that a renamed file fails the check."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + content).digest()


def read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[_DIGEST_BYTES:]
    return content if stored[:_DIGEST_BYTES] == _digest(path, content) else None


def write(path: Path, content: bytes) -> None:
    """Write the file atomically, and make it readable by every user."""
    temporary = path.with_name(f".{os.urandom(8).hex()}")
    with suppress(OSError):
        try:
            for missing in [
                parent for parent in (path.parents[1], path.parent) if not parent.exists()
            ]:
                missing.mkdir(parents=True, exist_ok=True)
                missing.chmod(missing.stat().st_mode | 0o555)
            temporary.write_bytes(_digest(path, content) + content)
            temporary.chmod(0o644)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
