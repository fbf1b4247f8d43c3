"""Each arm's chance of being the largest, and what it is expected to fall short by."""

import numpy as np

from engine.arrays import Floats, Integers
from engine.kernels.jit import entry_point, floats, integers
from engine.kernels.panels import (
    ABOVE,
    BELOW,
    END,
    FAR,
    MASS,
    NODES,
    ORDER,
    START,
    WEIGHTS,
    cumulative_at,
    density_at,
    locate,
)

# Over any piece the arms' chances must add up to the rise in the CDF of their maximum. With many arms that CDF is
# steeper than any one panel, and pieces are halved until the two agree this well.
TOLERANCE = 1e-11


@entry_point(floats(2), integers())
def rank_arms(table: Floats, first_rows: Integers) -> tuple[Floats, Floats]:
    """∫ fᵢ ∏ Fⱼ and ∫ Fᵢ (1 − ∏ Fⱼ), over j ≠ i, for arms whose tables are stacked and begin at `first_rows`."""
    arms = len(first_rows)
    rows = first_rows.copy()
    best, shortfall = np.zeros(arms), np.zeros(arms)
    piece_best, piece_shortfall = np.empty(arms), np.empty(arms)
    cdf, survival, density = np.empty((arms, ORDER)), np.empty((arms, ORDER)), np.empty((arms, ORDER))
    # That the arms before this one are all below a node, and that any is above it. Neither is taken as one minus
    # the other, which would lose the tails.
    all_below, any_above = np.ones((arms + 1, ORDER)), np.zeros((arms + 1, ORDER))
    later_below, later_above = np.empty(ORDER), np.empty(ORDER)

    position, reached, longest = -FAR, 0.0, FAR
    while position < FAR:
        end = FAR
        for arm in range(arms):
            if table[rows[arm], END] <= position:
                rows[arm] += 1
            end = min(end, table[rows[arm], END])
        if position == -FAR or end == FAR:
            position = end
            continue
        end = min(end, position + longest)

        maximum_cdf = 1.0
        for arm in range(arms):
            row = rows[arm]
            low = locate(position, table[row, START], table[row, END])
            high = locate(end, table[row, START], table[row, END])
            maximum_cdf *= table[row, BELOW] + cumulative_at(table, row, high)
            half = (high - low) / 2
            for node in range(ORDER):
                local = low + half * (NODES[node] + 1)
                inside = cumulative_at(table, row, local)
                cdf[arm, node] = table[row, BELOW] + inside
                survival[arm, node] = table[row, ABOVE] + (table[row, MASS] - inside)
                density[arm, node] = density_at(table, row, local) * half
            for node in range(ORDER):
                all_below[arm + 1, node] = all_below[arm, node] * cdf[arm, node]
                any_above[arm + 1, node] = any_above[arm, node] + all_below[arm, node] * survival[arm, node]

        later_below[:] = 1.0
        later_above[:] = 0.0
        rise = 0.0
        for arm in range(arms - 1, -1, -1):
            chance = loss = 0.0
            for node in range(ORDER):
                chance += WEIGHTS[node] * density[arm, node] * all_below[arm, node] * later_below[node]
                beaten = any_above[arm, node] + all_below[arm, node] * later_above[node]
                loss += WEIGHTS[node] * cdf[arm, node] * beaten
                later_above[node] += later_below[node] * survival[arm, node]
                later_below[node] *= cdf[arm, node]
            piece_best[arm], piece_shortfall[arm] = chance, loss * (end - position) / 2
            rise += chance

        if abs(rise - (maximum_cdf - reached)) > TOLERANCE and end - position > 1e-14 * max(abs(position), 1e-290):
            longest = (end - position) / 2
            continue
        for arm in range(arms):
            best[arm] += piece_best[arm]
            shortfall[arm] += piece_shortfall[arm]
        position, reached, longest = end, maximum_cdf, min(FAR, 2 * longest)
    for arm in range(arms):
        best[arm], shortfall[arm] = min(max(best[arm], 0.0), 1.0), max(shortfall[arm], 0.0)
    return best, shortfall
