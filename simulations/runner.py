"""What every study shares: its command line, cells that survive an interruption, and its report."""

import argparse
import platform
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from itertools import product
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
from joblib import Memory, Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import xplainfi

HERE = Path(__file__).parent
MANUAL = HERE.parent / "vignettes" / "results"
#: Whether the study only shows that it runs. It is read here, because sizes are set on import.
TINY = "--tiny" in sys.argv
#: The axes of a grid that only replicate.
_REPLICATIONS = ("seed", "repetition", "fold")


def sized(usual: Any, tiny: Any) -> Any:
    """Return a size or a setting, which is another with ``--tiny``."""
    return tiny if TINY else usual


def grid(**axes: Iterable[Any]) -> list[dict[str, Any]]:
    """Return every combination of the axes' values."""
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def seconds(call: Callable[[], Any], budget: float = 1.0, most: int = 9) -> float:
    """Return the shortest time of a call, repeating it until `budget` seconds are spent."""
    times: list[float] = []
    while sum(times) < budget and len(times) < sized(most, 1):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


def _run_cell(function: Callable[..., Any], cell: dict[str, Any]) -> list[dict[str, Any]]:
    xplainfi.xplain_opt(progress=False, verbose=False)
    with threadpool_limits(1):
        result = function(**cell)
    return [cell | row for row in (result if isinstance(result, list) else [result])]


class Study:
    """One run of a study, configured by the command line.

    Parameters
    ----------
    name : str
        The study's module.
    description : str
        For ``--help``.
    parts : list of str
        The names of the parts that can be run on their own.
    options : dict of str to str
        Further command-line options, with their help.
    """

    def __init__(
        self,
        name: str,
        description: str | None,
        parts: Iterable[str] = (),
        options: Mapping[str, str] | None = None,
    ) -> None:
        known = list(parts)
        parser = argparse.ArgumentParser(f"python -m simulations.{name}", description=description)
        if known:
            parser.add_argument(
                "parts", nargs="*", metavar="part", help=f"any of {', '.join(known)}"
            )
        parser.add_argument("--full", action="store_true", help="the full grid, not the quick one")
        parser.add_argument(
            "--jobs", type=int, default=-1, help="workers for cells that are not timed"
        )
        parser.add_argument("--tiny", action="store_true", help="only show that everything runs")
        parser.add_argument("--publish", action="store_true", help="write into the manual")
        for option, text in (options or {}).items():
            parser.add_argument(option, help=text)
        self.name, self.arguments = name, parser.parse_args()
        self.parts = getattr(self.arguments, "parts", None) or known
        if set(self.parts) - set(known):
            parser.error(f"the parts are {', '.join(known)}")
        if TINY and (self.arguments.full or self.arguments.publish):
            parser.error("--tiny goes with neither --full nor --publish")
        self.full: bool = self.arguments.full
        self.folder = MANUAL if self.arguments.publish else HERE / sized("output", "output/tiny")
        self.folder.mkdir(parents=True, exist_ok=True)

    def run(
        self, function: Callable[..., Any], cells: list[dict[str, Any]], timed: bool = False
    ) -> pd.DataFrame:
        """Call ``function(**cell)`` for every cell, on one thread each, and collect its rows.

        Finished cells are kept until all are done, so an interrupted run resumes. Timed cells run
        one after the other.
        """
        if TINY:
            cells = [cell for cell in cells if not any(cell.get(axis) for axis in _REPLICATIONS)]
        cache = HERE / sized("cache", "cache/tiny") / self.name / function.__name__
        cached = Memory(cache, verbose=0).cache(_run_cell, ignore=["function"])
        parallel = Parallel(1 if timed or TINY else self.arguments.jobs, return_as="generator")
        results = parallel(delayed(cached)(function, cell) for cell in cells)
        bar = tqdm(results, function.__name__, len(cells), disable=None, leave=False)
        table = pd.DataFrame([row for rows in bar for row in rows])
        shutil.rmtree(cache)
        return table

    def report(self, name: str, table: pd.DataFrame, settings: str | None, *libraries: str) -> None:
        """Print a table, and save it as Markdown with the settings that produced it, if any."""
        print(f"\n{name}\n{table.to_string(index=False, na_rep='', float_format=_number)}")
        rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy(object).tolist()]
        lines = ["| " + " | ".join(map(_cell, row)) + " |" for row in rows]
        versions = ", ".join(f"{each} {version(each)}" for each in ("scikit-learn", *libraries))
        command = f"python -m simulations.{self.name}" + " --full" * self.full
        note = (
            f"{settings} Made by `{command}` with Python {platform.python_version()}, {versions}, "
            f"on {platform.system()} {platform.machine()} with {cpu_count()} cores."
        )
        lines += [""] if settings is None else ["", note, ""]
        (self.folder / f"{name}.md").write_text("\n".join(lines), encoding="utf-8")

    def save_figure(self, name: str, figure: Any) -> None:
        """Save a figure beside the tables."""
        figure.savefig(self.folder / f"{name}.png", dpi=130)
        print(f"Saved {self.folder / name}.png")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _cell(value: Any) -> str:
    return "" if pd.isna(value) else _number(value) if isinstance(value, float) else str(value)
