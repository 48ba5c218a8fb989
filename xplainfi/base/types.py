"""Names for the kinds of values that pass between the layers."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A column label.
Name: TypeAlias = Hashable
#: One column label, or several.
Names: TypeAlias = Hashable | Iterable[Hashable]
#: The values of one column: a numpy array or a pandas extension array.
Column: TypeAlias = Any
RandomState: TypeAlias = int | np.random.Generator | np.random.RandomState | None
#: The key of a task type, such as "regr" or "classif".
TaskType: TypeAlias = str
