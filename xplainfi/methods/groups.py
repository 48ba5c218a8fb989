"""Groups of features, which are perturbed or left out together."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from xplainfi.base.checks import as_names, check_names
from xplainfi.base.errors import InputError, listing
from xplainfi.base.options import inform
from xplainfi.base.types import Name, Names


def check_groups(groups: Any, all_features: Names) -> dict[Name, list[Name]]:
    """Check groups of features, and return them as a dict of lists.

    Groups may overlap, which gives a notice, and need not cover all features.

    Parameters
    ----------
    groups : dict of name to list of features, or list of lists of features
        A group without a name is named after its features.
    all_features : list of column labels
        The features there are.

    Examples
    --------
    >>> from xplainfi import check_groups
    >>> check_groups([["a", "b"], "c"], all_features=["a", "b", "c"])
    {'a+b': ['a', 'b'], 'c': ['c']}
    """
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise InputError(f"`groups` must be a dict of name to features, got {groups!r}.")
    if not isinstance(groups, Mapping):
        groups = {"+".join(map(str, as_names(members))): members for members in groups}
    known = as_names(all_features)
    checked = {
        name: check_names(f"groups[{name!r}]", members, known, "feature")
        for name, members in groups.items()
    }
    if not checked or not all(checked.values()):
        raise InputError("`groups` needs at least one group, and each group at least one feature.")
    counts = Counter(feature for members in checked.values() for feature in members)
    if shared := [feature for feature, count in counts.items() if count > 1]:
        inform(f"These features are in more than one group: {listing(shared)}.")
    return checked
