#!/usr/bin/env python3
"""report.py SAMPLES PLOT: prints the matrix's medians, and draws its ratios to Citus as an SVG file."""
import math
import statistics
import sys
from collections import defaultdict
from html import escape

# Interfaces are round, and conditions are diamonds. The colours stay apart for the colour-blind.
INTERFACES = ["simple", "extended", "prepared", "plpgsql", "cursor", "copy"]
CONDITIONS = ["64-clients", "new-connection", "1024-shards", "8-workers", "1-ms"]
COLOURS = ["#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7"]
LEFT, WIDTH, TOP, LINE = 270, 600, 100, 15


def read_samples(path):
    samples = defaultdict(lambda: defaultdict(list))
    with open(path) as lines:
        for line in lines:
            case, way, system, metric, value = line.rstrip("\n").split("\t")
            samples[case, way][system, metric].append(value)
    return {cell: {key: values[0] if key[1] == "failure" else statistics.median(map(float, values))
                   for key, values in figures.items()} for cell, figures in samples.items()}


def ratio(figures, peer, metrics=("time",)):
    if any((system, "time") not in figures or (system, "failure") in figures for system in (peer, "shardwright")):
        return None
    theirs, ours = (sum(figures[system, metric] for metric in metrics) for system in (peer, "shardwright"))
    return theirs / ours if ours > 0 else None


def show(value, digits=0):
    return f"{'-' if value is None else value if isinstance(value, str) else f'{value:,.{digits}f}':>12}"


def print_table(cells):
    print(f"\n{'':56}{'Microseconds an operation':>36}{'Speed, times':>24}{'CPU, microseconds':>24}{'Less CPU':>12}")
    print(f"{'':56}", *map(show, ["shardwright", "citus", "plain", "citus's", "plain's", "coordinator", "workers",
                                  "than citus"]), sep="")
    for (case, way), figures in cells.items():
        times = [figures.get((system, "failure"), figures.get((system, "time")))
                 for system in ("shardwright", "citus", "plain")]
        print(f"{case:41}{way:15}", *map(show, times), show(ratio(figures, "citus"), 2), show(ratio(figures, "plain"), 2),
              show(figures.get(("shardwright", "coordinator"))), show(figures.get(("shardwright", "workers"))),
              show(ratio(figures, "citus", ("coordinator", "workers")), 2), sep="")


def print_summary(ratios):
    print(f"\n{len(ratios)} cells beside Citus: geometric mean {statistics.geometric_mean(ratios.values()):.2f}. The lowest:")
    for (case, way), value in sorted(ratios.items(), key=lambda item: item[1])[:10]:
        print(f"{value:6.2f}  {case}, {way}")


def text(x, y, words, anchor="start", more=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def marker(way, x, y):
    if way in INTERFACES:
        return f'<circle cx="{x:.1f}" cy="{y}" r="4" fill="{COLOURS[INTERFACES.index(way)]}" fill-opacity=".85"/>'
    return (f'<path d="M{x:.1f} {y - 5}l5 5-5 5-5-5z" fill="none" stroke-width="1.6" '
            f'stroke="{COLOURS[CONDITIONS.index(way)]}"/>')


def draw(ratios):
    cases = list(dict.fromkeys(case for case, _ in ratios))
    lowest = min(-1, math.floor(math.log2(min(ratios.values()))))
    highest = max(2, math.ceil(math.log2(max(ratios.values()))))
    bottom = TOP + LINE * len(cases)

    def place(value):
        return LEFT + WIDTH * (math.log2(value) - lowest) / (highest - lowest)

    yield (f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 30}" height="{bottom + 25}" '
           'font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="white"/>')
    yield text(LEFT, 22, "Shardwright's speed, as a multiple of Citus's", more=' font-size="15"')
    for y, ways in (44, INTERFACES), (62, CONDITIONS):
        for column, way in enumerate(ways):
            yield marker(way, LEFT + 5 + 114 * column, y) + text(LEFT + 15 + 114 * column, y + 4, way)
    for row, case in enumerate(cases):
        if row % 2 == 0:
            yield f'<rect x="10" y="{TOP + LINE * row - 7}" width="{LEFT + WIDTH - 10}" height="{LINE}" fill="#f3f3f3"/>'
        yield text(LEFT - 10, TOP + LINE * row + 4, case, "end")
    for tick in (2 ** power for power in range(lowest, highest + 1)):
        yield f'<path d="M{place(tick):.0f} {TOP - 8}V{bottom - 6}" stroke="{"black" if tick == 1 else "#ccc"}"/>'
        yield "".join(text(place(tick), y, f"{tick:g}×", "middle") for y in (TOP - 13, bottom + 9))
    for (case, way), value in ratios.items():
        yield marker(way, place(value), TOP + LINE * cases.index(case))
    yield "</svg>\n"


cells = read_samples(sys.argv[1])
print_table(cells)
ratios = {cell: value for cell, figures in cells.items() if (value := ratio(figures, "citus")) is not None}
if ratios:
    print_summary(ratios)
    with open(sys.argv[2], "w", encoding="utf-8") as plot:
        plot.write("\n".join(draw(ratios)))
    print("The plot is", sys.argv[2])
