"""Running sums over places 1, 2, ..., each read or changed in O(log n) steps (Fenwick 1994)."""

from xplainfi.base.types import Array
from xplainfi.kernels.jit import inlined


@inlined
def add_at(tree: Array, place: int, amount: float) -> None:
    """Add to one place."""
    while place < len(tree):
        tree[place] += amount
        place += place & -place


@inlined
def sum_up_to(tree: Array, place: int) -> float:
    """Return the sum of the places up to one, itself included."""
    total = 0.0
    while place > 0:
        total += tree[place]
        place -= place & -place
    return total
