"""The progress bar, and how workers move it."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attrs import define
from tqdm import tqdm

from xplainfi.base.options import option

_SECONDS_BEFORE_BAR, _SECONDS_PER_LOOK = 2.0, 0.2
#: Workers write so many bytes for all of the work.
_TICKS = 100_000


def progress_bar(total: int, label: str) -> Any:
    """Return a bar that, by default, shows itself on long work in a terminal or a notebook."""
    wanted = option("progress")
    automatic = wanted == "auto"
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    return tqdm(
        total=total,
        desc=label,
        disable=not (watched if automatic else wanted),
        delay=_SECONDS_BEFORE_BAR if automatic else 0,
        leave=False,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
    )


def move_to(bar: Any, position: float) -> None:
    """Move a bar forwards to a position, which fractions may have added up to beyond its end."""
    bar.update(max(0, min(position, bar.total) - bar.n))


@define
class _Ticker:
    """Reports work by making a file longer. On another machine, it has no file and is silent."""

    path: Path | None
    ticks_per_item: float = 0.0
    owed: float = 0.0

    def __call__(self, amount: float) -> None:
        self.owed += amount * self.ticks_per_item
        if self.path is not None and (whole := int(self.owed)):
            self.owed -= whole
            with suppress(OSError), self.path.open("ab") as file:
                file.write(bytes(whole))


@contextmanager
def reports_from_workers(bar: Any) -> Iterator[Callable[[float], None]]:
    """Yield a function that can go to any worker, and moves a bar on by some amount."""
    if bar.disable:
        yield _Ticker(None)
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path, finished = Path(folder) / "progress", threading.Event()
        path.touch()

        def watch() -> None:
            while not finished.wait(_SECONDS_PER_LOOK):
                move_to(bar, path.stat().st_size / _TICKS * bar.total)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield _Ticker(path, _TICKS / bar.total)
        finally:
            finished.set()
            watcher.join()
