"""Intervention: what a method wants done in every resampling iteration."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from xplainfi.engine.fold import Fold
from xplainfi.engine.needs import Needs

T_co = TypeVar("T_co", covariant=True)
#: Moves the progress bar on by a number of items, which may be a fraction.
Advance = Callable[[float], Any]


class Intervention(Generic[T_co]):
    """Work on one iteration's model and test rows, as a number of independent items.

    A subclass has `needs`, a length, and `run`. Workers may share out the items, so an item takes
    its random numbers from ``fold.stream(key)``.

    Examples
    --------
    >>> from xplainfi import Intervention, Record
    >>> class Nothing(Intervention):
    ...     def __len__(self):
    ...         return 1
    ...
    ...     def run(self, fold, items, advance):
    ...         return [Record.of(fold, fold.baseline) for item in items]
    """

    @property
    def needs(self) -> Needs:
        """What the iteration has to provide."""
        return Needs()

    def __len__(self) -> int:
        raise NotImplementedError

    def run(self, fold: Fold, items: Sequence[int], advance: Advance) -> Iterable[T_co]:
        """Return or yield a record for each of some items, calling `advance` as they get done.

        A checkpoint keeps each record as soon as it is yielded.
        """
        raise NotImplementedError
