"""Time widemargin beside scikit-learn and Intel's extension, and print Markdown tables."""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean

from benchmarks import chart, quality
from benchmarks.contest import race
from benchmarks.datasets import available
from benchmarks.workloads import GROUPS

RACE = ["workload", "lead", "widemargin", "Intel's extension", "scikit-learn"]


def show(*rows):
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def described(result):
    return "-" if result is None else f"{result.seconds:.3g} s, {result.megabytes:.0f} MB, {result.gap:.0e}"


def run_races(workloads, folder):
    leads = {}
    show(RACE, ["---"] * len(RACE))
    for workload in workloads:
        ours, peers = race(workload, folder)
        if ours is None or not any(peers.values()):
            sys.exit(f"{workload.name}: widemargin or every peer failed, so there is no ratio.")
        leads[workload.name] = lead = min(peer.seconds for peer in peers.values() if peer) / ours.seconds
        show([workload.name, f"{lead:.1f}×", *map(described, [ours, *peers.values()])])
    show(["**geometric mean**", f"**{geometric_mean(leads.values()):.1f}×**", "", "", ""])
    return leads


def main():
    parser = argparse.ArgumentParser(prog="python run.py benchmark", description=__doc__)
    parser.add_argument("groups", nargs="+", choices=list(GROUPS))
    parser.add_argument("--data", type=Path, help="a folder of NAME.npz files; without it, data is downloaded")
    parser.add_argument("--only", default="", help="run the workloads whose name contains this")
    parser.add_argument("--chart", type=Path, help="draw the leads to this image file")
    args = parser.parse_args()
    leads = {}
    for group in args.groups:
        workloads = [each for each in GROUPS[group] if args.only in each.name and available(each.data, args.data)]
        print(f"\n## {group}: {len(workloads)} of {len(GROUPS[group])} workloads\n")
        if group in ("probability", "automatic"):
            heading = getattr(quality, group.upper())
            show(heading, ["---"] * len(heading))
            for workload in workloads:
                show(getattr(quality, group)(workload, args.data))
        elif workloads:
            leads[group] = run_races(workloads, args.data)
    if args.chart:
        chart.draw(leads, args.chart)


if __name__ == "__main__":
    main()
