"""Expand a compressed file, or an archive of one file, up to a size limit."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from widemargin.tables.table import listed

MAX_EXPANSION_RATIO = 100
MIN_SIZE_LIMIT = 2**28
MAX_SIZE_LIMIT = 2**33
_MAX_NESTING = 2
_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
    "zip": re.compile(rb"PK\x03\x04|PK\x05\x06"),
    "tar": re.compile(rb".{257}ustar(\0|  \0)", re.DOTALL),
}
_STREAM_OPENERS: dict[str, Callable[[Path], Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_UNSUPPORTED = {b"\x28\xb5\x2f\xfd": "Zstandard", b"7z\xbc\xaf": "7z", b"Rar!\x1a": "RAR", b"\x1f\x9d": "compress (.Z)"}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
# zipfile raises RuntimeError for an encrypted member or an unknown compression method.
_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


@contextmanager
def expand_file(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary file of the same name with its expanded content."""
    size_limit = min(max(MAX_EXPANSION_RATIO * path.stat().st_size, MIN_SIZE_LIMIT), MAX_SIZE_LIMIT)
    with ExitStack() as stack:
        depth = 0
        while container := _detect_container(path):
            depth += 1
            if depth > _MAX_NESTING:
                raise ValueError(f"{path.name} nests more than {_MAX_NESTING} archives. Extract it first.")
            expanded_path = Path(stack.enter_context(TemporaryDirectory(prefix="widemargin-"))) / path.name
            _copy_content(path, container, expanded_path, size_limit)
            path = expanded_path
        yield path


def _detect_container(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(512)
    for signature, name in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise ValueError(f"{path.name} is a {name} file. Extract it first, or use gzip, bzip2, xz or zip.")
    container = next((name for name, signature in _SIGNATURES.items() if signature.match(start)), None)
    if container != "zip":
        return container
    try:
        with zipfile.ZipFile(path) as archive:
            return "zip" if _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()) else None
    except _ERRORS as error:
        raise ValueError(f"{path.name} cannot be read as a workbook or a zip archive: {error}.") from None


def _copy_content(path: Path, container: str, output_path: Path, size_limit: int) -> None:
    try:
        with ExitStack() as stack, output_path.open("wb") as output:
            stream = stack.enter_context(_open_content(path, container, stack))
            # Count the bytes, since the size that a header declares may be false.
            while chunk := stream.read(2**20):
                if output.tell() + len(chunk) > size_limit:
                    raise ValueError(
                        f"{path.name} expands to more than {size_limit / 2**20:,.0f} MiB, the limit for a compressed "
                        "file of its size. Extract it first."
                    )
                output.write(chunk)
    except _ERRORS as error:
        cause = "it is encrypted" if "encrypted" in str(error) else error
        raise ValueError(f"{path.name} cannot be expanded as {container}: {cause}.") from None


def _open_content(path: Path, container: str, stack: ExitStack) -> Any:
    if container == "zip":
        archive = stack.enter_context(zipfile.ZipFile(path))
        return archive.open(_select_member(path, [name for name in archive.namelist() if not name.endswith("/")]))
    if container == "tar":
        tar = stack.enter_context(tarfile.TarFile(path))
        return tar.extractfile(_select_member(path, [member.name for member in tar if member.isfile()]))
    return _STREAM_OPENERS[container](path)


def _select_member(path: Path, names: list[str]) -> str:
    """Return the only member that is not file manager metadata."""
    names = [name for name in names if not re.match(r"\._|\.DS_Store$|Thumbs\.db$", PurePosixPath(name).name)]
    if not names:
        raise ValueError(f"{path.name} is an empty archive.")
    if len(names) > 1:
        raise ValueError(f"{path.name} contains {len(names):,} files: {listed(names)}. Extract the one with the data.")
    return names[0]
