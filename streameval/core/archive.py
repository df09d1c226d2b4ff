"""Stored state as a NumPy .npz archive, in which each array has a checksum and nothing is pickled."""

import io
import json
import zipfile
import zlib
from typing import IO, Any

import numpy as np
import polars as pl

from streameval.core.arrays import Array, padded, without_spare
from streameval.core.errors import StreamevalError

FORMAT = 1
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError, OSError)
"""What reading a damaged archive may raise."""

_HEADER = "header"
_READERS: dict[str, Any] = {
    "ndarray": lambda array: array,
    # A .npy file forgets that records were aligned, and Numba would take them for another type.
    "records": lambda array: array.view(_aligned(array.dtype)),
    "bytes": lambda array: array.tobytes(),
    "DataFrame": lambda array: pl.read_ipc_stream(io.BytesIO(array.tobytes())),
}


def write_state(file: IO[bytes], state: dict[str, Any], compressed: bool = False) -> None:
    """Arrays are numbered, as a model's name is not always a safe name for a file in an archive."""
    values: dict[str, Any] = {}
    members: dict[str, Any] = {}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED) as archive:
        for path, value in state.items():
            if not isinstance(value, np.ndarray | bytes | pl.DataFrame):
                values[path] = value
                continue
            member, kind = str(len(members)), "records" if _is_aligned(value) else type(value).__name__
            value = value.write_ipc_stream(None).getvalue() if isinstance(value, pl.DataFrame) else value
            array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
            members[path] = [member, kind, len(array)]
            _add(archive, member, without_spare(array))
        header = json.dumps({"format": FORMAT, "values": values, "members": members}).encode()
        _add(archive, _HEADER, np.frombuffer(header, np.uint8))


def _add(archive: zipfile.ZipFile, member: str, array: Array) -> None:
    """As `np.savez` does, but without its copy, which doubles the time that a lane stands still."""
    array = np.ascontiguousarray(array)
    with archive.open(f"{member}.npy", "w", force_zip64=True) as stream:
        np.lib.format.write_array_header_2_0(stream, np.lib.format.header_data_from_array_1_0(array))
        stream.write(array.reshape(-1).view(np.uint8).data)


def _aligned(dtype: Any) -> Any:
    return np.dtype([(name, dtype[name]) for name in dtype.names], align=True)


def _is_aligned(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.isalignedstruct


def read_state(file: IO[bytes]) -> dict[str, Any]:
    with np.load(file) as archive:
        header = json.loads(archive[_HEADER].tobytes())
        if header["format"] > FORMAT:
            raise StreamevalError("the stored state was written by a newer release; upgrade this one")
        arrays = {
            path: _READERS[kind](padded(archive[member], rows))
            for path, (member, kind, rows) in header["members"].items()
        }
    return arrays | header["values"]  # type: ignore[no-any-return]


def pack_state(state: dict[str, Any]) -> bytes:
    write_state(file := io.BytesIO(), state, compressed=True)
    return file.getvalue()


def unpack_state(packed: bytes) -> dict[str, Any]:
    return read_state(io.BytesIO(packed))
