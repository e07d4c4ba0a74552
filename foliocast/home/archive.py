"""A backup: a ZIP archive of the databases and the token files, with a manifest that lists them."""

import lzma
import re
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import IO

import msgspec

from foliocast.home import databases, token_files
from foliocast.home.databases import DATABASES
from schemas.errors import CommandFailed, printable

MANIFEST = "foliocast-backup.json"
FORMAT = 1
MAX_SMALL_FILE_BYTES = 2**16
"""Of the manifest, and of a token file."""

# What `zipfile` and msgspec raise for a damaged archive. `RuntimeError` is for one that is encrypted.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError, RuntimeError, ValueError)


class _Manifest(msgspec.Struct):
    format: int
    files: list[str] = []


class _Unusable(Exception):
    """The message says what is wrong with the archive."""


def pack(files: dict[str, Path], output: IO[bytes]) -> None:
    """`files` are by their names in the home, and must not be changing."""
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(MANIFEST, msgspec.json.encode(_Manifest(FORMAT, list(files))))
        for name, path in files.items():
            archive.write(path, name)


def unpack(path: Path, folder: Path) -> list[Path]:
    """Put the archive's files into the empty `folder`, and check them. Returns them, the databases first."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = [_extract(archive, name, folder) for name in _listed_names(archive)]
    except _Unusable as error:
        raise CommandFailed(f"Nothing was restored from {path}: {error}.") from None
    except _DAMAGE:
        raise CommandFailed(
            f"Nothing was restored from {path}: it is damaged, or was not written by `foliocast backup`."
        ) from None
    except OSError as error:
        raise CommandFailed(f"Nothing was restored from {path}: it cannot be unpacked in {folder} ({error}).") from None
    return sorted(files, key=lambda file: file.name not in DATABASES)


def _listed_names(archive: zipfile.ZipFile) -> list[str]:
    with archive.open(MANIFEST) as member:
        manifest = msgspec.json.decode(member.read(MAX_SMALL_FILE_BYTES), type=_Manifest)
    if manifest.format > FORMAT:
        raise _Unusable("it is from a newer foliocast. Upgrade this one")
    if not any(name in DATABASES for name in manifest.files):
        raise _Unusable("it holds no database")
    return list(dict.fromkeys(manifest.files))


def _extract(archive: zipfile.ZipFile, name: str, folder: Path) -> Path:
    """Only a name that we would have written is accepted, so none can lead out of the folder."""
    is_token_file = re.fullmatch(rf"[^/\x00]+{re.escape(token_files.SUFFIX)}", name)
    if name not in DATABASES and not is_token_file:
        raise _Unusable(f"this foliocast does not know its file {printable(name)}. Upgrade foliocast")
    if is_token_file and archive.getinfo(name).file_size > MAX_SMALL_FILE_BYTES:
        raise _Unusable(f"its {printable(name)} is too large to be a token")
    target = folder / name
    with archive.open(name) as member, target.open("wb") as file:
        shutil.copyfileobj(member, file)  # reading to the end checks the member's CRC
    if name in DATABASES:
        fault = databases.fault_of(target, DATABASES[name])
        if fault:
            raise _Unusable(f"its {name} {fault}")
    return target
