"""Small operations on 64-bit words."""

import numpy as np
from numpy import uint64

from xplainfi.kernels.jit import inlined
from xplainfi.kernels.lanes import count_bits


@inlined
def lowest_bit(bits: uint64) -> int:
    """Return the position of the lowest bit that is set."""
    return int(np.intp(count_bits((bits - uint64(1)) & ~bits)))


@inlined
def mix(seed: uint64) -> uint64:
    """Return 64 random bits for a number (the finaliser of SplitMix64)."""
    bits = seed * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return uint64(bits ^ bits >> uint64(31))
