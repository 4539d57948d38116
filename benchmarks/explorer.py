"""Time the explorer from a slider's event to the drawn picture, in Chromium: `python -m benchmarks.explorer`."""

import re
import shutil
import subprocess
import sys

import numpy as np
from playwright.sync_api import sync_playwright

# Each step ends once the frame that shows its fit has been rendered.
SWEEP = """async ([name, values]) => {
  const slider = document.querySelector(`[name=${name}]`), plot = document.getElementById("plot"), times = [];
  const initialValue = slider.value;
  for (const value of [...values, initialValue]) {
    await new Promise((resolve) => setTimeout(resolve, 20 + 17 * Math.random()));
    const started = performance.now();
    const fitted = new Promise((resolve) => plot.addEventListener("fitted", resolve, { once: true }));
    slider.value = value;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    await fitted;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    times.push(performance.now() - started);
  }
  return times.slice(0, -1);
}"""
SLIDERS = {"C": np.linspace(-2, 3, 21), "gamma": np.linspace(-2, 2, 21)}
CASES = [
    ("Moons", "rbf"),
    ("Moons", "linear"),
    ("Moons", "poly"),
    ("Moons", "laplacian"),
    ("Three classes", "rbf"),
    ("Regression curve", "rbf"),
    ("Moons, edited and scaled, with test points", "rbf"),
]


def main() -> None:
    command = [sys.executable, "-m", "widemargin", "explore", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 800})
            page.goto(re.search(r"http\S+", server.stdout.readline())[0])
            print("| data | kernel | median | 95th percentile | slowest |\n| --- | --- | --- | --- | --- |")
            for dataset, kernel in CASES:
                for name, value in {"size": "500", "dataset": dataset.split(",")[0], "kernel": kernel}.items():
                    page.wait_for_selector("body[data-busy=false]")
                    page.select_option(f"[name={name}]", value)
                page.wait_for_selector("body[data-busy=false]")
                if "edited" in dataset:
                    for control in ("#plot", "[name=scaled]", "[name=test]"):
                        page.click(control)
                        page.wait_for_selector("body[data-busy=false]")
                sweeps = [
                    (name, values.tolist()) for name, values in SLIDERS.items() if page.is_visible(f"[name={name}]")
                ]
                for _ in range(2):  # The first pass compiles.
                    times = np.concatenate([page.evaluate(SWEEP, sweep) for sweep in sweeps])
                percentiles = " | ".join(f"{time:.0f} ms" for time in np.percentile(times, [50, 95, 100]))
                print(f"| {dataset} | {kernel} | {percentiles} |", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
