"""Moments, ranks and autocorrelations of draws, as in Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

import math

import numpy as np
from numba import types

from engine.arrays import Floats, Integers
from engine.kernels.jit import entry_point, floats, inlined, integers, kernel
from engine.kernels.lanes import (
    LANES,
    Pointer,
    keep_alive,
    load,
    multiply_add,
    pointer_to,
    select,
    shifted,
    spread,
    store,
    sum_lanes,
)

# The columns of `describe`'s output. The four effective sizes are in the order of the rows of `series`.
MEAN, SD, MODE, HDI_LOWER, HDI_UPPER, TAIL_INDEX, R_HAT, STUCK_CHAIN, ESS_MEAN, ESS_BULK, ESS_LOW, ESS_HIGH = range(12)
COLUMNS = 12
SERIES = 4

TOO_SLOW = -1.0  # in place of an effective size, when summing lag by lag would be slower than an FFT
_MOST_DIRECT_LAGS = 600
_MODE_CANDIDATES = 33


@inlined
def _sum_about(values: Pointer, count: int, centre: float) -> float:
    total = spread(0.0)
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        total += load(values, i) - centre
    rest = 0.0
    for i in range(whole, count):
        rest += values[i] - centre
    return sum_lanes(total) + rest


@kernel
def _mean(values: Pointer, count: int) -> float:
    # About the first value, so that a large offset loses no digits and a constant is its own mean exactly.
    return values[0] + _sum_about(values, count, values[0]) / count


@kernel
def _products(a: Pointer, b: Pointer, count: int, centre: float) -> float:
    even = odd = spread(0.0)
    whole = count - count % (2 * LANES)
    for i in range(0, whole, 2 * LANES):
        even = multiply_add(load(a, i) - centre, load(b, i) - centre, even)
        odd = multiply_add(load(a, i + LANES) - centre, load(b, i + LANES) - centre, odd)
    rest = 0.0
    for i in range(whole, count):
        rest += (a[i] - centre) * (b[i] - centre)
    return sum_lanes(even + odd) + rest


@kernel
def _autocovariance(series: Pointer, means: Floats, length: int, lag: int) -> float:
    total = 0.0
    for half in range(len(means)):
        start = shifted(series, half * length)
        total += _products(start, shifted(start, lag), length - lag, means[half])
    return total / (length * len(means))


@kernel
def _variances(series: Pointer, means: Floats, length: int) -> tuple[float, float]:
    """The variance within half-chains and the pooled estimate of the whole. Fills in `means`."""
    halves = len(means)
    for half in range(halves):
        means[half] = _mean(shifted(series, half * length), length)
    first = pointer_to(means)
    between = _products(first, first, halves, _mean(first, halves)) / (halves - 1)
    biased = _autocovariance(series, means, length, np.int64(0))
    return biased * length / (length - 1), biased + between


@kernel
def _effective_size(series: Pointer, means: Floats, length: int, known: Floats) -> float:
    """Geyer's initial monotone sequence, with ArviZ's handling of its end. `known` may hold the autocovariances."""
    count = length * len(means)
    within, pooled = _variances(series, means, length)
    if pooled == 0:
        return float(count)
    total, smallest, lag = 0.0, np.inf, np.int64(0)
    while True:
        if len(known):
            first, second = known[lag], known[lag + 1]
        elif lag > _MOST_DIRECT_LAGS:
            return TOO_SLOW
        else:
            first = _autocovariance(series, means, length, lag) if lag else within
            second = _autocovariance(series, means, length, lag + 1)
        even = 1 - (within - first) / pooled if lag else 1.0
        pair = even + 1 - (within - second) / pooled
        if not (pair > 0 and lag < length - 4):
            last = even if even > 0 or pair >= 0 else 0.0
            return count / max(2 * total - 1 + last, 1 / math.log10(count))
        smallest = min(smallest, pair)
        total += smallest
        lag += 2


@entry_point(floats(2), floats())
def effective_size(series: Floats, autocovariances: Floats) -> float:
    """Of one series of shape (half-chain, draw), given its autocovariances averaged over the half-chains."""
    return _effective_size(pointer_to(series), np.empty(len(series)), series.shape[1], autocovariances)


@inlined
def _quantile(ordered: Pointer, count: int, probability: float) -> float:
    place = probability * (count - 1)
    below = int(place)
    return ordered[below] + (place - below) * (ordered[min(below + 1, count - 1)] - ordered[below])


@kernel
def _shortest(ordered: Pointer, count: int, level: float) -> tuple[int, int]:
    span = min(int(level * count), count - 1)
    best, width = 0, np.inf
    for i in range(count - span):
        if ordered[i + span] - ordered[i] < width:
            best, width = i, ordered[i + span] - ordered[i]
    return best, best + span


@kernel
def _score_ranks(ordered: Pointer, places: Pointer, count: int, scores: Pointer, out: Pointer) -> None:
    """Write each value's normal score to its place. `scores` is indexed by twice the rank, for the sake of ties."""
    first = 0
    while first < count:
        last = first
        while last + 1 < count and ordered[last + 1] == ordered[first]:
            last += 1
        for i in range(first, last + 1):
            out[places[i]] = scores[first + last]
        first = last + 1


@kernel
def _fold(ordered: Pointer, places: Pointer, count: int, distances: Pointer, folded_places: Pointer) -> None:
    """Sort by distance from the median, by merging the two sorted halves from their far ends."""
    median = (ordered[count // 2 - 1] + ordered[count // 2]) / 2
    low, high = 0, count - 1
    for i in range(count - 1, -1, -1):
        below, above = median - ordered[low], ordered[high] - median
        from_low = int(below > above)  # arithmetic, as a branch here is mispredicted half the time
        distances[i] = max(below, above)
        folded_places[i] = places[high + from_low * (low - high)]
        low += from_low
        high -= 1 - from_low


@kernel
def _smoothed(ordered: Floats, at: float, radius: float) -> float:
    """The sum of biweight bumps at `at`, reflected at the extreme draws so that a boundary is not smoothed away."""
    total = 0.0
    for centre in (at, 2 * ordered[0] - at, 2 * ordered[-1] - at):
        start, stop = np.searchsorted(ordered, centre - radius), np.searchsorted(ordered, centre + radius)
        bumps = spread(0.0)
        whole = stop - (stop - start) % LANES
        for i in range(start, whole, LANES):
            distance = (load(pointer_to(ordered), i) - centre) * (1 / radius)
            height = 1.0 - distance * distance
            bumps = multiply_add(height, height, bumps)
        total += sum_lanes(bumps)
        for i in range(whole, stop):
            total += (1 - ((ordered[i] - centre) / radius) ** 2) ** 2
    return total * 15 / (16 * radius * len(ordered))


@inlined
def _smoothing_radius(shortest_half: float, count: int) -> float:
    # Silverman's rule for the biweight, with the shortest half (1.35 sd of a normal) as a scale that tails leave alone.
    return 2.78 * shortest_half / 1.35 * count**-0.2


@entry_point(floats(), floats())
def smoothed_density(ordered: Floats, points: Floats) -> Floats:
    first, last = _shortest(pointer_to(ordered), len(ordered), 0.5)
    radius = _smoothing_radius(ordered[last] - ordered[first], len(ordered))
    radius = max(radius, (points[-1] - points[0]) / len(points))
    densities = np.empty(len(points))
    for i in range(len(points)):
        densities[i] = _smoothed(ordered, points[i], radius)
    return densities


@kernel
def _mode(ordered: Floats) -> float:
    first, last = _shortest(pointer_to(ordered), len(ordered), 0.5)
    width = ordered[last] - ordered[first]
    radius = 1.5 * _smoothing_radius(width, len(ordered))  # a peak's place needs more smoothing than its height
    best, height = ordered[first], 0.0
    for step in range(_MODE_CANDIDATES if width > 0 else 0):
        at = ordered[first] + width * step / (_MODE_CANDIDATES - 1)
        density = _smoothed(ordered, at, radius)
        if density > height:
            best, height = at, density
    return best


@kernel
def _tail_index(ordered: Pointer, count: int) -> float:
    """Hill's estimate for the heavier tail, measured from the median: moments exist below its reciprocal."""
    size = int(min(count / 5, 3 * math.sqrt(count)))
    median = ordered[count // 2]
    heaviest = 0.0
    for end, inward in ((0, 1), (count - 1, -1)):
        threshold = ordered[end + inward * size] - median
        if threshold != 0 and size > 0:
            total, product = 0.0, 1.0
            for i in range(size):
                product *= (ordered[end + inward * i] - median) / threshold
                if product > 1e100:
                    total, product = total + math.log(product), 1.0
            heaviest = max(heaviest, (total + math.log(product)) / size)
    return heaviest


@kernel
def _stuck_chain(values: Pointer, chains: int, draws: int) -> int:
    for chain in range(chains):
        moved = False
        for draw in range(1, draws):
            if values[chain * draws + draw] != values[chain * draws]:
                moved = True
                break
        if not moved:
            return chain
    return -1


@entry_point(
    floats(3, readonly=True), integers(2), floats(readonly=True), types.float64, floats(2), floats(3), floats(2)
)
def describe(
    values: Floats, order: Integers, scores: Floats, level: float, ordered: Floats, series: Floats, out: Floats
) -> None:
    """Fill a row of `out`, and of `ordered`, for each element of `values` (element, chain, draw), sorted by `order`.

    `series` (SERIES, half-chain, draw) is scratch, left holding what the last element's effective sizes came from.
    """
    elements, chains, draws = values.shape
    count, length = chains * draws, draws // 2
    kept = 2 * chains * length
    means, unknown = np.empty(2 * chains), np.empty(0)
    reals, whole_numbers = np.empty((3, count)), np.empty((2, count), np.int64)
    split, distances, folded = pointer_to(reals[0]), pointer_to(reals[1]), pointer_to(reals[2])
    places, folded_places = pointer_to(whole_numbers[0]), pointer_to(whole_numbers[1])
    plain, ranked = pointer_to(series[0]), pointer_to(series[1])

    for element in range(elements):
        row, raw, ranks = out[element], pointer_to(values[element]), pointer_to(order[element])
        ascending = pointer_to(ordered[element])
        for i in range(count):
            ascending[i] = raw[ranks[i]]
        row[MEAN] = _mean(raw, count)
        row[SD] = math.sqrt(_products(raw, raw, count, row[MEAN]) / (count - 1))
        first, last = _shortest(ascending, count, level)
        row[HDI_LOWER], row[HDI_UPPER] = ascending[first], ascending[last]
        row[MODE] = _mode(ordered[element])
        row[TAIL_INDEX] = _tail_index(ascending, count)
        if length < 2 or not ascending[0] < ascending[count - 1]:
            continue
        row[STUCK_CHAIN] = _stuck_chain(raw, chains, draws)

        # Splitting a chain of odd length drops its middle draw.
        filled = 0
        for i in range(count):
            place = ranks[i]
            if draws % 2:
                chain, draw = divmod(place, draws)
                if draw == length:
                    continue
                place -= chain + (draw > length)
            split[filled], places[filled], plain[place] = ascending[i], place, ascending[i]
            filled += 1
        _score_ranks(split, places, kept, pointer_to(scores), ranked)
        _fold(split, places, kept, distances, folded_places)
        _score_ranks(distances, folded_places, kept, pointer_to(scores), folded)
        row[R_HAT] = 0.0
        for scored in (ranked, folded):
            within, pooled = _variances(scored, means, length)
            if pooled > 0:
                row[R_HAT] = max(row[R_HAT], math.sqrt(pooled / within))

        for index, probability in ((2, 0.05), (3, 0.95)):
            threshold, below = _quantile(ascending, count, probability), pointer_to(series[index])
            for i in range(0, kept - LANES + 1, LANES):
                store(below, i, select(load(plain, i) <= threshold, 1.0, 0.0))
            for i in range(kept - kept % LANES, kept):
                below[i] = plain[i] <= threshold
        for index in range(SERIES):
            row[ESS_MEAN + index] = _effective_size(pointer_to(series[index]), means, length, unknown)
    keep_alive(reals, whole_numbers)
