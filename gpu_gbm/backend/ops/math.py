"""exp, log and their kin for elementwise functions, built from basic operations.

The libraries' versions differ in the last bit between NumPy, numba and CUDA, and that would reach
the model. Our exp and log are within two ulps, and the same everywhere.
"""

import math
from collections.abc import Sequence
from decimal import Context, Decimal

from gpu_gbm.backend.ops.expression import (
    ROUNDER,
    Value,
    equal,
    from_bits,
    maximum,
    to_bits,
    to_float,
    where,
)

_LN2_HIGH = float.fromhex("0x1.62e42feep-1")  # ends in zeros, so multiples of it are exact
_LN2_LOW = float(Decimal(2).ln(Context(prec=40)) - Decimal(_LN2_HIGH))
LN2 = _LN2_HIGH + _LN2_LOW
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
# (1 + 2x) * erfcx(x) as a polynomial in (x - 4) / (x + 4): mpmath's `chebyfit`, within 3e-16.
_ERFCX = (
    *(1.2329951186255526, -0.139621116840557, 0.015379652102618402, 0.06809705425420673),
    *(-0.10103906603618064, 0.0937328350110569, -0.06633036581541651, 0.03716751538360477),
    *(-0.016197734020451597, 0.005031971017234254, -0.0007577735257382458),
    *(-0.0001992610018544279, 0.00015062257137043143, -2.4387691264306046e-05),
    *(-1.1224122281497544e-05, 5.6894090899650724e-06, 2.968409172531307e-07),
    *(-8.019174684327191e-07, 7.202517584836005e-08, 9.290772873032215e-08),
    *(-1.673812797437216e-08, -6.984021100158542e-09, 1.6403183696752708e-09),
)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = to_float(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def exp(x: Value) -> Value:
    """2**k * exp(r), where |r| <= ln(2) / 2 keeps the Taylor series short."""
    rounded = x * 1.4426950408889634 + ROUNDER
    k = rounded - ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = _polynomial(r, [1 / math.factorial(n) for n in range(14)])
    half_power = from_bits((to_bits(rounded) + 1022) << 52)  # 2**1024 itself would overflow
    return where(x < -708, 0.0, where(x > 710, math.inf, 2 * series * half_power))


def log(x: Value) -> Value:
    """k * ln(2) + ln(m), where m is near 1 and ln(m) = 2 * atanh((m - 1) / (m + 1))."""
    is_tiny = x < 2.0**-1000  # denormals have no exponent to read
    bits = to_bits(where(is_tiny, x * 2.0**100, x))
    biased = (bits + ((1023 << 52) - _SQRT_HALF_BITS)) >> 52
    m = from_bits(bits - ((biased - 1023) << 52))
    k = to_float(biased - where(is_tiny, 1123, 1023))
    s = (m - 1) / (m + 1)
    square = s * s
    tail = s * square * _polynomial(square, [2 / (2 * n + 3) for n in range(10)])
    finite = k * _LN2_HIGH + (2 * s + (tail + k * _LN2_LOW))
    return where(x > 0, where(x < math.inf, finite, x), where(equal(x, 0), -math.inf, math.nan))


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def softplus(x: Value) -> Value:
    """log(1 + exp(x))."""
    return maximum(x, 0.0) + log1p(exp(-abs(x)))


def log1p(x: Value) -> Value:
    """The quotient makes up for what rounding 1 + x loses."""
    rounded = 1 + x
    return where(equal(rounded, 1), x, log(rounded) * (x / (rounded - 1)))


def expm1(x: Value) -> Value:
    series = x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 11)])
    return where(abs(x) < 0.125, series, exp(x) - 1)


def erfcx(x: Value) -> Value:
    """exp(x**2) * erfc(x) for x >= 0. Unlike erfc, it keeps its digits far in the tail."""
    return _polynomial(1 - 8 / (x + 4), _ERFCX) / (1 + 2 * x)


def sign(x: Value) -> Value:
    return to_float(x > 0) - to_float(x < 0)


def widened(x: Value) -> Value:
    """A float32 as a float64. Its denormals count as zero, because CuPy compiles them away."""
    return where(abs(x) < 2.0**-126, 0.0, x)


def weighted(gradient: Value, hessian: Value, weight: Value | None) -> tuple[Value, Value]:
    return (gradient, hessian) if weight is None else (gradient * weight, hessian * weight)


def sort_key(x: Value) -> Value:
    """Integers that compare as the floats do. Unlike those, they give NaN a place in the order."""
    bits = to_bits(x + 0.0)  # the addition turns -0 into 0
    return where(bits < 0, bits ^ (2**63 - 1), bits)


def host_exp(x: float) -> float:
    """The exponential of a plain number, the same on every platform."""
    return float(Decimal(min(x, 710)).exp(Context(prec=40)))


def host_log(x: float) -> float:
    """The logarithm of a plain number, the same on every platform."""
    return float(Decimal(x).ln(Context(prec=40)))
