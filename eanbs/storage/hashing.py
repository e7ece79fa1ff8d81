"""Content hashes."""

import hashlib
import unicodedata
from pathlib import Path

import xxhash

_CHECKSUM_BYTES = 8


def digest(content: bytes) -> str:
    """Return a truncated SHA-256 in hex. Post keys and image keys are made with it, so it must never change."""
    return hashlib.sha256(content).hexdigest()[:32]


def hash_file(path: Path) -> str:
    """Return a non-cryptographic checksum. XXH3 is many times faster than SHA-256, and bundles are large."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def post_key(text: str, image_key: str | None) -> str:
    """Return a post's content hash. Keys determine the split and are stored in releases, so this must never change."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    return digest(f"{image_key or ''} {words}".encode())


def with_checksum(content: bytes) -> bytes:
    return xxhash.xxh3_64_digest(content) + content


def verified(stored: bytes) -> bytes | None:
    """Undo `with_checksum`, or return None if the content is damaged."""
    content = stored[_CHECKSUM_BYTES:]
    return content if stored[:_CHECKSUM_BYTES] == xxhash.xxh3_64_digest(content) else None
