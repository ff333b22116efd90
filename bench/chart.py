"""Draws the contenders' times, one panel for each workload."""

import math
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw_chart(times: dict[str, dict[str, float]], machine: str, path: Path) -> None:
    names = list(dict.fromkeys(name for seconds in times.values() for name in seconds))
    figure = Figure(figsize=(1.6 + 1.8 * len(times), 1.0 + 0.3 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(times), sharey=True, squeeze=False)[0]
    colours = ["#0b7285" if name.startswith("Percepta") else "#adb5bd" for name in names]
    for panel, (workload, seconds) in zip(panels, times.items(), strict=True):
        lengths = [seconds.get(name, math.nan) for name in names]
        panel.bar_label(panel.barh(names, lengths, color=colours), fmt=" %.3g")
        panel.set(title=workload, xticks=[], xlim=(0, 1.35 * max(seconds.values())))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel(f"Seconds an encode. {machine}", fontsize="small")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
