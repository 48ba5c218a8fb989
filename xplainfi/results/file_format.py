"""The file of a saved result: a ZIP archive of one JSON document and of arrays in numpy's format.

Users keep these files for good. A change that an older reader would misread needs a new `VERSION`,
and `read` has to go on reading every earlier one. The manual describes the format.
"""

import json
import zipfile
import zlib
from collections.abc import Mapping
from hashlib import blake2b
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, StrictBool, StrictFloat, StrictInt, StrictStr

from xplainfi.base.errors import InputError
from xplainfi.base.files import written_whole
from xplainfi.base.types import Array

FORMAT, VERSION = "xplainfi result", 1
_DOCUMENT = "result.json"
#: What reading raises on a file that has been cut short or changed.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
Label = StrictStr | StrictBool | StrictInt | StrictFloat | None


class SavedPart(BaseModel):
    """As `Part`."""

    whole: str
    name: str
    value: Label


class SavedMeasure(BaseModel):
    """What tests need to know of a measure. An infinite end of its range is None."""

    id: str
    title: str
    same_as: str
    minimize: bool
    range: tuple[float | None, float | None]
    is_mean_loss: bool
    has_influence: bool
    part: SavedPart | None


class SavedSplits(BaseModel):
    """As `Splits`, with only whether there are groups and units."""

    id: str
    n_train: list[int]
    n_test: list[int]
    bootstrapped: bool
    are_folds: bool
    repeats_test_rows: bool
    shares_rows: bool
    tests_seen_rows: bool
    has_groups: bool
    has_units: bool
    unit_name: str
    n_units: int
    n_tested_units: int


class Document(BaseModel):
    """The JSON document. `arrays` says which member of the archive holds each named array."""

    format: Literal["xplainfi result"]
    format_version: int
    versions: dict[str, str]
    method: str
    family: str
    settings: dict[str, str]
    seed: int
    features: list[Label]
    relation: str
    relations: list[str]
    measures: list[SavedMeasure]
    splits: SavedSplits
    evaluator: str
    rows_digest: str
    usual_loss: str
    reads_neighbours: bool
    has_orthogonal: bool
    has_predictions: bool
    tables: dict[str, list[str]]
    budget: dict[str, Label] | None
    arrays: dict[str, str] = {}


def write(path: Path, document: Document, arrays: Mapping[str, Array]) -> None:
    """Write a file, which replaces any other only once it is whole. Equal arrays are kept once."""
    members: dict[tuple[Any, ...], str] = {}
    with (
        written_whole(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            key = array.dtype.str, array.shape, blake2b(array.tobytes()).digest()
            if key not in members:
                members[key] = f"{len(members)}.npy"
                with archive.open(members[key], "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
            document.arrays[name] = members[key]
        archive.writestr(_DOCUMENT, document.model_dump_json(indent=1))


def read(path: Path) -> tuple[Document, dict[str, Array]]:
    """Return a file's document, and its arrays by name."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                raw = json.loads(archive.read(_DOCUMENT))
                if raw["format"] == FORMAT and raw["format_version"] > VERSION:
                    raise InputError(
                        f"{str(path)!r} has format {raw['format_version']}, but this xplainfi "
                        f"reads only up to {VERSION}. Upgrade it: pip install -U xplainfi."
                    )
                document = Document.model_validate(raw)
                # Reading a member to its end checks its CRC.
                members = {
                    member: np.load(BytesIO(archive.read(member)), allow_pickle=False)
                    for member in set(document.arrays.values())
                }
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"{str(path)!r} is damaged, or is no saved result ({type(error).__name__}). "
                "Restore it from a copy, or compute and save it again."
            ) from error
    return document, {name: members[member] for name, member in document.arrays.items()}
