"""What a checkpoint's folder keeps of one iteration's finished work.

Each process appends to a file of its own. An entry is its length, its CRC-32 and a pickle, so one
that a crash has cut short or garbled is recognised, and counts as not done.
"""

import pickle
import struct
import zlib
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

_HEADER = struct.Struct("<QI")


class Journal:
    """The finished pieces of work, by key. Without a folder, it keeps nothing.

    Attributes
    ----------
    known : dict
        What earlier processes have finished.
    """

    def __init__(self, folder: Path | None, iteration: int) -> None:
        self.known: dict[Hashable, Any] = {}
        self._path = None
        if folder is not None:
            self._path = folder / f"{iteration}-{uuid4().hex}.journal"
            for path in sorted(folder.glob(f"{iteration}-*.journal")):
                self.known.update(_entries(path))

    def keep(self, key: Hashable, value: Any) -> None:
        """Write a finished piece down."""
        if self._path is not None:
            from cloudpickle import dumps

            data = dumps((key, value))
            with self._path.open("ab") as file:
                file.write(_HEADER.pack(len(data), zlib.crc32(data)))
                file.write(data)


def _entries(path: Path) -> Iterator[tuple[Hashable, Any]]:
    with path.open("rb") as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            size, checksum = _HEADER.unpack(header)
            data = file.read(min(size, path.stat().st_size))
            if not size or len(data) < size or zlib.crc32(data) != checksum:
                return
            yield pickle.loads(data)
