"""A bar for each workload's lead over the faster peer."""

from matplotlib.figure import Figure

# From Okabe and Ito's palette for colour-blind readers.
COLOURS = {"fit": "#0072B2", "predict": "#E69F00", "search": "#009E73"}


def draw(leads, path):
    """`leads` maps each group to its workloads' names and ratios."""
    figure = Figure(figsize=(7.5, 0.9 + 0.23 * sum(map(len, leads.values()))), layout="constrained")
    ax, names = figure.subplots(), []
    for group, ratios in leads.items():
        ordered = sorted(ratios, key=ratios.get, reverse=True)
        places = range(len(names), len(names) + len(ordered))
        bars = ax.barh(places, [ratios[name] for name in ordered], color=COLOURS[group], label=group)
        ax.bar_label(bars, fmt="%.1f×", padding=3, fontsize=8)
        names += ordered
    ax.set_yticks(range(len(names)), names, fontsize=9)
    ax.set(xscale="log", xlabel="times faster than the faster peer", ylim=(len(names) - 0.4, -0.6))
    ax.set_xlim(1, 2 * ax.get_xlim()[1])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)
