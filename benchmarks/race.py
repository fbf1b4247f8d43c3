"""Races bayesd against the best mode of stanli and nutpie: `python -m benchmarks.race [--chart FILE] [NAME ...]`."""

import argparse
import statistics

from benchmarks.posteriors import HELD_OUT, POSTERIORS, PUBLISHED, SIMULATED
from benchmarks.rivals import PEERS, best, time_bayesd, time_peer
from tests.support.servers import live_server

SEEDS = 3
PEER_SECONDS = 100
SETS = {"Published": PUBLISHED, "Simulated": SIMULATED, "Held out": HELD_OUT}


def race(client, name):
    """Print a row, and return the ratio."""
    timings = {peer: best(time_peer(peer, name, SEEDS, PEER_SECONDS)) for peer in PEERS}
    ours, _ = time_bayesd(client, POSTERIORS[name]().model(), SEEDS)
    ratio = ours.rate / best(filter(None, timings.values())).rate
    rates = " | ".join(f"{each.rate:,.0f}" if each else "unfinished" for each in (ours, *timings.values()))
    firsts = " | ".join(f"{each.first_answer:.3g}" if each else "" for each in (ours, *timings.values()))
    print(f"| {name} | {rates} | **{ratio:.1f}×** | {firsts} |", flush=True)
    return ratio


def draw_chart(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 0.24 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    for title, names in SETS.items():
        shown = sorted(names.keys() & ratios.keys(), key=ratios.get)
        bars = axes.barh(shown, [ratios[name] - 1 for name in shown], left=1, label=title)
        axes.bar_label(bars, [f" {ratios[name]:.1f}×" for name in shown], fontsize=8)
    axes.set(xscale="log", xlim=(1, 4 * max(ratios.values())), xlabel="Effective draws a second, over the best peer's")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="upper right")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for names in SETS.values() for name in names])
    parser.add_argument("--chart", help="where to save a picture of the ratios")
    arguments = parser.parse_args()
    firsts = " | ".join(f"First answer, {system} (s)" for system in ("bayesd", *PEERS))
    print(f"| Posterior | bayesd | {' | '.join(PEERS)} | Ratio | {firsts} |\n| --- {'| ---: ' * 7}|")
    with live_server(workers=0) as server:
        ratios = {name: race(server.client, name) for name in arguments.names}
    for title, names in SETS.items():
        if found := [ratios[name] for name in names if name in ratios]:
            print(f"\n{title}: worst {min(found):.1f}×, geometric mean {statistics.geometric_mean(found):.1f}×")
    if arguments.chart:
        draw_chart(ratios, arguments.chart)


if __name__ == "__main__":
    main()
