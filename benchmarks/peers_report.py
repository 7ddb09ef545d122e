"""The tables and the chart of peers.py."""

from collections.abc import Iterable

from contenders import CONTENDERS

Figures = dict[str, dict[str, float]]  # By measure, then by contender.
Results = dict[str, Figures]  # By workload.

_PEERS = [name for name in CONTENDERS if name not in ("Npsnap", "Tfsnap", "Limit")]

# The measure, its heading, and what turns it into the heading's unit.
_COLUMNS = (
    ("write", "Write", 1e3),
    ("ordered", "In order", 1e3),
    ("ordered cpu", "its CPU", 1e3),
    ("cold ordered", "cold", 1e3),
    ("ordered memory", "MB", 1),
    ("shuffled", "Shuffled", 1e3),
    ("shuffled cpu", "its CPU", 1e3),
    ("cold shuffled", "cold", 1e3),
    ("shuffled memory", "MB", 1),
    ("first batch", "First batch", 1e3),
    ("restore", "Restore", 1e3),
    ("point", "Point read", 1e3),
    ("list", "List of 256", 1e3),
)

# What the chart shows, against the fastest peer.
_CHARTED = {
    "ordered": "An epoch in order",
    "shuffled": "A shuffled epoch",
    "cold shuffled": "The same, cold",
    "point": "One point read",
    "list": "A list of 256",
    "first batch": "The first batch",
    "restore": "A restore",
    "write": "Writing from memory",
}

# For each package: the heading, the measure, which of ours, and those whose best it is set against.
_RATIOS = {
    "npsnap": (
        *((heading, measure, "Npsnap", _PEERS) for measure, heading in _CHARTED.items()),
        ("In order, against the limit", "ordered", "Npsnap", ["Limit"]),
        ("Cold and shuffled, against the limit in order", "cold shuffled", "Npsnap", ["Limit"]),
        ("Writing, against the limit", "write", "Npsnap", ["Limit"]),
    ),
    "tfsnap": (
        *((heading, measure, "Tfsnap", _PEERS) for measure, heading in _CHARTED.items()),
        ("In order, against stock", "ordered", "Tfsnap", ["Stock"]),
    ),
}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] + ["--:"] * (len(headings) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _ratio(figures: dict[str, float], ours: str, others: Iterable[str]) -> str:
    theirs = [figures[name] for name in others if name in figures]
    return f"{_number(min(theirs) / figures[ours])}x" if theirs and ours in figures else ""


def _fastest_peer(figures: dict[str, float]) -> str | None:
    return min((name for name in _PEERS if name in figures), key=figures.__getitem__, default=None)


def _costs(results: Results, measure: str) -> str:
    def cells(figures: Figures, name: str) -> list[str]:
        seconds = (f"{figures[each][name]:.3f}" for each in (measure, f"{measure} cpu"))
        return [*seconds, f"{figures[f'{measure} memory'][name]:.0f}"]

    rows = (
        [workload, *cells(figures, "Npsnap"), CONTENDERS[peer].label, *cells(figures, peer)]
        for workload, figures in results.items()
        if (peer := _fastest_peer(figures[measure]))
    )
    units = ["Seconds", "CPU seconds", "MB"]
    return _table([_CHARTED[measure], *units, "Fastest peer", *units], rows)


def tables(results: Results) -> str:
    """Each package's speed as ratios, and then each workload's milliseconds and megabytes."""
    made = []
    for package, compared in _RATIOS.items():
        ratios = (
            [heading, *(_ratio(figures[measure], ours, others) for figures in results.values())]
            for heading, measure, ours, others in compared
        )
        made.append(_table([f"{package}'s speed", *results], ratios))
    made += [_costs(results, measure) for measure in ("ordered", "shuffled")]
    for workload, figures in results.items():
        rows = (
            [entry.label]
            + [
                _number(figures[measure][name] * unit) if name in figures[measure] else ""
                for measure, _, unit in _COLUMNS
            ]
            for name, entry in CONTENDERS.items()
            if name in figures["write"]
        )
        made.append(_table([workload, *(heading for _, heading, _ in _COLUMNS)], rows))
    return "\n\n".join(made)


def draw(results: Results, file: str) -> None:
    """A grid of npsnap's speed against the fastest peer: blue where it wins, and red where not."""
    from matplotlib import colors, pyplot  # Only a chart needs it.

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    figure, grid = pyplot.subplots(figsize=(8.5, 5))
    shade = colors.LogNorm(1 / 12, 12, clip=True)
    for row, measure in enumerate(_CHARTED):
        for column, figures in enumerate(results.values()):
            if peer := _fastest_peer(figures[measure]):
                ratio = figures[measure][peer] / figures[measure]["Npsnap"]
                color = pyplot.get_cmap("RdBu")(0.15 + 0.7 * shade(ratio))
                grid.add_patch(pyplot.Rectangle((column - 0.5, row - 0.5), 1, 1, fc=color, ec="w"))
                grid.text(column, row, f"{_number(ratio)}x", ha="center", size=12, weight="bold")
                grid.text(column, row + 0.32, CONTENDERS[peer].label, ha="center", size=8)
    grid.set_xticks(range(len(results)), results)
    grid.set_yticks(range(len(_CHARTED)), _CHARTED.values())
    grid.set(xlim=(-0.5, len(results) - 0.5), ylim=(len(_CHARTED) - 0.5, -0.5), frame_on=False)
    grid.tick_params(length=0, labeltop=True, labelbottom=False)
    grid.set_title(
        "npsnap's speed against the fastest peer (blue is faster, red is slower)", pad=12
    )
    figure.tight_layout()
    figure.savefig(file, metadata={"Date": None, "Creator": None} if file.endswith("svg") else None)
