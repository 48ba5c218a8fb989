"""Text columns that are not what they seem: numbers with a bad cell, ids and free text."""

import numpy as np
import pandas as pd

from xplainfi.base.columns import identity_codes
from xplainfi.base.types import Column, Name

#: With no more distinct numbers than this, text such as "0", "1", "2+" does well as levels.
_FEW_NUMBERS = 20
#: Cells that are no numbers are a fault if they have so few spellings, or so small a share.
_FEW_SPELLINGS, _SMALL_SHARE = 5, 0.05


def numbers_as_text(name: Name, values: Column) -> str | None:
    """Return what is wrong with a text column that should be numbers; None for any other.

    Whole numbers without a bad cell, and any with leading zeros, are taken to be codes.
    """
    cells = pd.Series(values, dtype=object).dropna().map(str).str.strip()
    if pd.to_numeric(cells.iloc[:: len(cells) // 200 + 1], errors="coerce").notna().mean() < 0.3:
        return None
    numbers = pd.to_numeric(cells, errors="coerce")
    bad = cells[numbers.isna()]
    if numbers.nunique() <= _FEW_NUMBERS or cells.str.fullmatch(r"0\d+").any():
        return None
    remedy = (
        f'Convert it with pandas.to_numeric(frame[{name!r}], errors="coerce") or, if the values '
        'are labels, with .astype("category").'
    )
    if not len(bad):
        fractions = (numbers % 1 > 0).any()
        return f"Column {name!r} holds numbers as text. {remedy}" if fractions else None
    if bad.nunique() > _FEW_SPELLINGS and len(bad) > _SMALL_SHARE * len(cells):
        return None
    others = f" and {len(bad) - 1:,} more" if len(bad) > 1 else ""
    return (
        f"Column {name!r} holds numbers, but is text because of the cell {bad.iloc[0]!r} in row "
        f"{bad.index[0]}{others}. Each number would be a level of its own. {remedy}"
    )


def count_unique_cells(values: Column) -> int:
    """Return how many cells have a value that no other has."""
    return int(np.count_nonzero(np.unique(identity_codes(values), return_counts=True)[1] == 1))
