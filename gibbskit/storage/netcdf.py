"""A netCDF file with a format version, a JSON manifest, and a checksum for each array read back."""

import contextlib
import io
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr
from xarray.backends import H5NetCDFStore

FORMAT = 1
GROUP = "gibbskit"

Reference = dict[str, Any]
"""An array's path in the file, and its checksum."""


def resolve_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's path, such as 'run.nc', not {path!r:.200}.")
    return Path(path).expanduser().resolve()


def _compute_checksum(array: np.ndarray) -> int:
    content = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return zlib.crc32(content.data, zlib.crc32(str(array.shape).encode()))


class Writer:
    """Adds arrays to the groups of `tree`."""

    def __init__(self, tree: xr.DataTree) -> None:
        self._groups = {name: node.to_dataset() for name, node in tree.children.items()}

    def add_array(self, group: str, name: str, dims: list[str], array: np.ndarray) -> Reference:
        self._groups.setdefault(group, xr.Dataset())[name] = dims, array
        return self.build_reference(group, name)

    def build_reference(self, group: str, name: str) -> Reference:
        return {
            "path": f"{group}/{name}",
            "crc32": _compute_checksum(self._groups[group][name].values),
        }

    def write(self, path: Path, manifest: dict[str, Any]) -> None:
        encoded = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
        checksum = self.add_array(GROUP, "manifest", ["manifest_byte"], encoded)["crc32"]
        content = io.BytesIO()  # In memory, since HDF5 does not recover from a write that fails.
        with h5netcdf.File(content, "w") as file:
            file.attrs.update(gibbskit_format=FORMAT, gibbskit_crc32=checksum)
            for name, group in self._groups.items():
                # `to_netcdf` would ask a running Dask client to lock the buffer, and fail.
                store = H5NetCDFStore(file.create_group(name), mode="w", lock=False)
                group.dump_to_store(store)
        _replace_file(path, content.getvalue())


def _replace_file(path: Path, content: bytes) -> None:
    """Replace `path` atomically: after a crash it has all the old content or all the new."""
    temporary_path = path.with_name(f".{path.name:.50}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with open(temporary_path, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


class Reader:
    def __init__(self, file: h5py.File, path: Path) -> None:
        self._file, self.path = file, path
        with _translate_read_errors(path):
            version = file.attrs.get("gibbskit_format")
            version = None if version is None else int(np.ravel(version)[0])
        if version is None:
            raise ValueError(f"{str(path)!r} is not a run that gibbskit saved.")
        if version > FORMAT:
            raise ValueError(
                f"{str(path)!r} is from a newer gibbskit: it has format {version}, and this "
                f"release reads up to {FORMAT}. Upgrade gibbskit."
            )
        with _translate_read_errors(path):
            checksum = int(np.ravel(file.attrs["gibbskit_crc32"])[0])
        encoded = self.read({"path": f"{GROUP}/manifest", "crc32": checksum})
        self.manifest = json.loads(encoded.tobytes())

    def read(self, reference: Reference) -> np.ndarray:
        with _translate_read_errors(self.path):
            array = self._file[reference["path"]][...]
            if _compute_checksum(array) != reference["crc32"]:
                raise ValueError(f"{reference['path']} does not match its checksum")
        return array


@contextlib.contextmanager
def open_reader(path: Path) -> Iterator[Reader]:
    with open(path, "rb") as handle:
        with _translate_read_errors(path):
            file = h5py.File(handle)
        with file:
            yield Reader(file, path)


@contextlib.contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise ValueError(f"{str(path)!r} is damaged, or is not a saved run: {error}.") from None
