"""Write and read a record: JSON values, with arrays among them. Nothing in a file is ever run or unpickled."""

import io
import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

import widemargin

PathLike = str | os.PathLike[str]
Record = dict[str, Any]
FORMAT, VERSION = "widemargin", 3
_INDEX = "model.json"


def check_outputs(outputs: Sequence[PathLike], inputs: Sequence[PathLike]) -> None:
    """Refuse, before any work, a path that cannot be written or that would replace another of the files."""
    taken = [Path(path).expanduser() for path in inputs]
    for path in (Path(given).expanduser() for given in outputs):
        for other in taken:
            if (
                path.samefile(other) and path.is_file()
                if path.exists() and other.exists()
                else path.resolve() == other.resolve()
            ):
                raise ValueError(f"Writing {path} would overwrite {other}. Choose another name.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Give the name of a file.")
        if not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: permission denied.")
        taken.append(path)


@contextmanager
def written_whole(given: PathLike) -> Iterator[IO[bytes]]:
    """The path gets the new content only once all of it is on disk."""
    path = Path(given).expanduser()
    check_outputs([path], [])
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _packed(value: Any, arrays: list[Any]) -> Any:
    if sp.issparse(value):
        csr = sp.csr_array(value)
        parts = {"shape": csr.shape, "data": csr.data, "indices": csr.indices, "indptr": csr.indptr}
        return {"$csr": _packed(parts, arrays)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"$array": f"{len(arrays) - 1}.npy"}
    if isinstance(value, dict):
        packed = {key: _packed(each, arrays) for key, each in value.items()}
        # A user's column may be named like a marker.
        return {"$pairs": list(map(list, packed.items()))} if any(key.startswith("$") for key in value) else packed
    if isinstance(value, list | tuple):
        return [each if type(each) is str else _packed(each, arrays) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"$float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def write_model(path: PathLike, record: Record) -> None:
    arrays: list[Any] = []
    index = {"format": FORMAT, "version": VERSION, "written_by": widemargin.__version__} | _packed(record, arrays)
    text = json.dumps(index, indent=1, allow_nan=False)
    # A `ZipInfo` has a fixed date, so equal models give equal files.
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), text)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _unpacked(entry: Record, archive: zipfile.ZipFile) -> Any:
    if "$array" in entry:
        # Reading a member to its end checks its CRC.
        array = np.lib.format.read_array(io.BytesIO(archive.read(entry["$array"])), allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if "$csr" in entry:
        parts = entry["$csr"]
        matrix = sp.csr_array((parts["data"], parts["indices"], parts["indptr"]), tuple(parts["shape"]))
        matrix.check_format(full_check=True)
        return matrix
    return dict(entry["$pairs"]) if "$pairs" in entry else float(entry["$float"]) if "$float" in entry else entry


class _Refusal(ValueError):
    """Says all there is to say."""


def require(condition: Any, what: str) -> None:
    """Compiled code trusts shapes and indices, so a file's are checked first."""
    if not condition:
        raise ValueError(f"{what} does not fit the rest")


@contextmanager
def opened_model(given: PathLike) -> Iterator[Record]:
    """A file's record. Whatever goes wrong while it is turned into a model is reported as damage."""
    path = Path(given).expanduser()
    with path.open("rb") as file:
        foreign = _Refusal(f"{path.name} is not a widemargin model file.")
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        try:
            with zipfile.ZipFile(file) as archive:
                if _INDEX not in archive.namelist():
                    raise foreign
                require(sum(each.file_size for each in archive.infolist()) <= 100 * path.stat().st_size, "its size")
                text = archive.read(_INDEX)
                index = json.loads(text)
                if index.get("format") != FORMAT:
                    raise foreign
                if index["version"] > VERSION:
                    raise _Refusal(
                        f"{path.name} has format version {index['version']}, from a newer widemargin "
                        f"({index.get('written_by')}). This one reads up to version {VERSION}: upgrade it."
                    )
                record = json.loads(text, object_hook=lambda entry: _unpacked(entry, archive))
            yield record
        except _Refusal:
            raise
        except Exception as error:
            raise ValueError(f"{path.name} is damaged or cut short ({type(error).__name__}: {error}).") from error
