"""Each rule as its definition reads, on lists of exact fractions."""

from fractions import Fraction


def exact(stacked):
    return [[Fraction(value) for value in row] for row in stacked.double().tolist()]


def columns(rows):
    return zip(*rows, strict=True)


def mean(rows, weights=None):
    weights = weights or [1] * len(rows)
    return [
        sum(v * w for v, w in zip(c, weights, strict=True)) / sum(weights) for c in columns(rows)
    ]


def weighted_median(rows, weights, midpoint=False):
    def of(column):
        pairs = [(value, weight) for value, weight in zip(column, weights, strict=True) if weight]
        lower = min(v for v, _ in pairs if 2 * sum(w for u, w in pairs if u <= v) >= sum(weights))
        upper = max(v for v, _ in pairs if 2 * sum(w for u, w in pairs if u >= v) >= sum(weights))
        return (lower + upper) / 2 if midpoint else lower

    return [of(column) for column in columns(rows)]


def median(rows, midpoint=False):
    return weighted_median(rows, [1] * len(rows), midpoint)


def trimmed_mean(rows, f):
    return [sum(sorted(column)[f:-f]) / (len(rows) - 2 * f) for column in columns(rows)]


def by_krum_score(rows, f):
    def score(row):
        distances = sorted(
            sum((a - b) ** 2 for a, b in zip(row, other, strict=True)) for other in rows
        )
        return sum(distances[1 : 1 + max(len(rows) - f - 2, 1)])

    return sorted(rows, key=score)


def krum(rows, f):
    return by_krum_score(rows, f)[0]


def multi_krum(rows, f):
    return mean(by_krum_score(rows, f)[: len(rows) - f])


def bulyan(rows, f):
    left, chosen = list(rows), []
    while len(left) > 2 * f:
        chosen.append(krum(left, f))
        left.remove(chosen[-1])
    kept = len(rows) - 4 * f
    return [
        sum(sorted(column, key=lambda value: (abs(value - centre), value))[:kept]) / kept
        for column, centre in zip(columns(chosen), median(chosen, midpoint=True), strict=True)
    ]


def geometric_median(stacked, weights, steps=5_000):
    """Plain Weiszfeld from the mean, in float64."""
    points = stacked.double().numpy()
    point = points.mean(axis=0)
    for _ in range(steps):
        pull = weights / (((points - point) ** 2).sum(axis=1) ** 0.5).clip(1e-14)
        point = pull @ points / pull.sum()
    return point.tolist()
