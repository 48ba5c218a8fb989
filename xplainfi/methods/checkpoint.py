"""Making sure that a checkpoint's folder is that of one computation, and of no other."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from xplainfi.base.errors import InputError
from xplainfi.base.files import UNFINISHED, written_whole
from xplainfi.base.fingerprint import fingerprint
from xplainfi.base.versions import versions_in_use
from xplainfi.core.learner import Learner
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task

Folder: TypeAlias = str | PathLike[str] | None
_MANIFEST = "xplainfi-checkpoint.json"
_WITNESSES = 1000


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """Return what a folder says of its computation; None if it is new or empty."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"`checkpoint` must be a folder, but {str(folder)!r} is a file.")
    if not any(path.suffix != UNFINISHED for path in folder.glob("*")):
        return None
    try:
        manifest = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
        return {key: manifest[key] for key in ("seed", "split_seed", "versions", "digests")}
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{str(folder)!r} holds files, but no checkpoint. Pass a new or empty folder."
        ) from None


def claim(folder: Path, seed: int, split_seed: int, parts: Mapping[str, Any]) -> None:
    """Mark a new folder as a computation's, or raise an error unless it is that one's already."""
    digests = {name: fingerprint(part) for name, part in {**parts, "seed": seed}.items()}
    versions = versions_in_use()
    if (found := read_manifest(folder)) is None:
        manifest = {
            "seed": seed,
            "split_seed": split_seed,
            "versions": versions,
            "digests": digests,
        }
        folder.mkdir(parents=True, exist_ok=True)
        with written_whole(folder / _MANIFEST) as file:
            file.write(json.dumps(manifest, indent=2).encode())
        return
    differing = [name for name in digests if digests[name] != found["digests"].get(name)]
    differing += [
        f"version of {name}"
        for name, own in versions.items()
        if found["versions"].get(name, own) != own
    ]
    if differing:
        raise InputError(
            f"The checkpoint in {str(folder)!r} is of another computation, which differs in its "
            f"{', '.join(differing)}. Pass a new folder, or delete that one."
        )


def identity_of(learner: Learner, task: Task) -> Any:
    """Return what tells learners apart: the settings or, of a model, how it predicts some rows."""
    if not learner.is_trained:
        return learner
    rows = task.row_ids[:_WITNESSES]
    output = learner.predict(task, rows).output
    # Threads can change a sum's last digits.
    return learner.id, [output[kind].astype(np.float32) for kind in output.kinds]


def sets_of(resampling: Resampling) -> list[str]:
    """Return a digest of each split."""
    return [
        fingerprint((resampling.train_set(i), resampling.test_set(i)))
        for i in range(len(resampling))
    ]
