"""Turns weights into whole numbers of turns in a period, which kernels can count with exactly."""

import math
from collections.abc import Sequence
from fractions import Fraction

# Four decimal places are exact, and so are thirds, sixths, eighths and ninths.
DENOMINATOR = 360_000


def quotas_of(weights: Sequence[float]) -> list[int]:
    """By largest remainder."""
    total = sum(map(Fraction, weights))
    shares = [Fraction(weight) / total * DENOMINATOR for weight in weights]
    quotas = [max(math.floor(share), share > 0) for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda i: quotas[i] - shares[i])
    for i in by_remainder[: max(DENOMINATOR - sum(quotas), 0)]:
        quotas[i] += 1
    quotas[quotas.index(max(quotas))] -= sum(quotas) - DENOMINATOR
    divisor = math.gcd(*quotas)
    return [quota // divisor for quota in quotas]
