"""The tables and the chart of peers.py."""

from collections.abc import Iterable

from contenders import CONTENDERS

Figures = dict[str, dict[str, float]]  # By measure, then by contender.
Results = dict[str, Figures]  # By workload.

_PEERS = ("Stock", "StockSnappy", "TfRecord", "Grain", "LitData", "Lance", "HuggingFace")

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

# The heading, the measure, which of ours, and those whose best it is compared with.
_RATIOS = (
    ("In order, against stock", "ordered", "Tfsnap", ["Stock"]),
    ("The same, both with snappy", "ordered", "TfsnapSnappy", ["StockSnappy"]),
    ("In order, against the fastest peer", "ordered", "Tfsnap", _PEERS),
    ("In order, against the limit", "ordered", "Tfsnap", ["Limit"]),
    ("Shuffled, against the fastest peer", "shuffled", "Tfsnap", _PEERS),
    ("Cold and shuffled, against the fastest peer", "cold shuffled", "Tfsnap", _PEERS),
    ("The same, against the limit's cold read in order", "cold shuffled", "Tfsnap", ["Limit"]),
    ("Point read, against the fastest peer", "point", "Tfsnap", _PEERS),
    ("A list of 256, against the fastest peer", "list", "Tfsnap", _PEERS),
    ("First batch, against the fastest peer", "first batch", "Tfsnap", _PEERS),
    ("Restore, against the fastest peer", "restore", "Tfsnap", _PEERS),
    ("Write, against the fastest peer", "write", "Tfsnap", _PEERS),
    ("Write, against the limit", "write", "Tfsnap", ["Limit"]),
    ("Write with snappy, against without", "write", "TfsnapSnappy", ["Tfsnap"]),
)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] + ["--:"] * (len(headings) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _ratio(figures: dict[str, float], ours: str, others: Iterable[str]) -> str:
    theirs = [figures[name] for name in others if name in figures]
    return f"{_number(min(theirs) / figures[ours])}x" if theirs and ours in figures else ""


def tables(results: Results) -> str:
    """tfsnap's speed as ratios, and then each workload's milliseconds and megabytes."""
    ratios = (
        [heading, *(_ratio(figures[measure], ours, others) for figures in results.values())]
        for heading, measure, ours, others in _RATIOS
    )
    made = [_table(["tfsnap's speed", *results], ratios)]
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
    from matplotlib import pyplot  # Only a chart needs it.

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panels = pyplot.subplots(1, 2, sharex=True, sharey=True, figsize=(9, 3.8))
    styles = {"Tfsnap": "oC3", "Stock": "sC0", "TfRecord": "DC9", "Grain": "^C2", "LitData": "vC4"}
    for panel, measure in zip(panels, ("ordered", "shuffled"), strict=True):
        for name, style in (styles | {"Limit": "|k"}).items():
            times = [figures[measure].get(name) for figures in results.values()]
            if all(times):
                panel.plot(
                    [1e3 * t for t in times],
                    list(results),
                    style,
                    label=CONTENDERS[name].label,
                    ms=7,
                )
        panel.set_title("In order" if measure == "ordered" else "Shuffled")
        panel.set(xscale="log", xlabel="Milliseconds for an epoch (less is better)")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.3)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=6)
    figure.tight_layout(rect=(0, 0, 1, 0.92))
    figure.savefig(file, metadata={"Date": None, "Creator": None})
