"""The report in a browser, on A4 paper and on a phone."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import widemargin
from widemargin.report.page import page_of

# A4 is 210 mm wide, less two margins of 16 mm.
MEDIA = {"a4": ("print", round(178 / 25.4 * 96)), "phone": ("screen", 390), "desktop": ("screen", 1200)}
LONG_NAMES = [
    "comp.sys.ibm.pc.hardware",
    "Pneumonoultramicroscopicsilicovolcanoconiosis_with_complications",
    "非小细胞肺癌伴纵隔淋巴结转移及胸腔积液",
    "Great spotted <b>woodpecker</b> (juvenile)",
]
CLASS_NAMES = {
    "2 classes": LONG_NAMES[1:3],
    "4 classes": LONG_NAMES,
    "20 classes": [f"{LONG_NAMES[index % 4]} {index}" for index in range(20)],
    "60 classes": [f"W{index}" for index in range(60)],
}
TARGET_RANGES = {"four digits": (4000, 800), "nine digits": (5e8, 1e8), "offset": (1e9, 0.01), "tiny": (0, 1e-9)}
MIN_FONT_PIXELS = 8

FIND_LAYOUT_ERRORS = """minFontPixels => {
  const errors = [], pageWidth = document.documentElement.clientWidth;
  const report = (problem, node) => errors.push(`${problem}: ${node.textContent.trim().slice(0, 40)}`);
  if (document.documentElement.scrollWidth > pageWidth) errors.push("the page is too wide");
  for (const element of document.querySelectorAll(".scroll, th, td, pre, figure, p")) {
    if (!element.checkVisibility()) continue;
    if (element.scrollWidth > element.clientWidth + 1) report("overflows", element);
    if (element.getBoundingClientRect().right > pageWidth + 1) report("is past the edge", element);
    if (parseFloat(getComputedStyle(element).fontSize) < minFontPixels) report("is too small", element);
  }
  for (const table of document.querySelectorAll("table:has(thead)")) {
    const [header, ...rows] = [...table.rows].map(row => [...row.cells].map(c => c.getBoundingClientRect().left));
    if (rows.some(row => row.some((left, index) => Math.abs(left - header[index]) > 1))) report("misaligned", table);
  }
  for (const svg of document.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect();
    for (const text of svg.querySelectorAll("text")) {
      const box = text.getBoundingClientRect();
      const margins = [box.left - frame.left, frame.right - box.right, box.top - frame.top, frame.bottom - box.bottom];
      if (Math.min(...margins) < -1) report("is clipped", text);
    }
  }
  return errors;
}"""
READ_MATRIX = """() => [...document.querySelectorAll(".matrix")].filter(table => table.checkVisibility()).flatMap(
  table => [...table.tBodies[0].rows].flatMap(row => [...row.cells].slice(1).map((cell, index) => [
    row.cells[0].lastChild.textContent.trim(), table.rows[0].cells[index + 1].title, Number(cell.textContent)
  ]))
)"""


@functools.cache
def build_findings(name):
    random = np.random.default_rng(0)
    if name in CLASS_NAMES:
        labels = np.array(CLASS_NAMES[name])
        y = np.arange(max(120, 10 * len(labels))) % len(labels)
        X = 1.5 * random.normal(size=(len(labels), 4))[y] + 1.5 * random.normal(size=(len(y), 4))
        target, task = labels[y], "classification"
    else:
        offset, scale = TARGET_RANGES[name]
        X = random.normal(size=(120, 4))
        target, task = offset + scale * (X[:, 0] + random.normal(size=120)), "regression"
    frame = pd.DataFrame(X, columns=LONG_NAMES).assign(id=[f"{'0f' * 16}{index}" for index in range(len(X))])
    target_name = "the_quantity_or_category_that_this_study_is_meant_to_predict"
    params = {"holdout": True} | ({} if name == "four digits" else {"C": 1, "gamma": 0.2})
    return widemargin.train(frame.assign(**{target_name: target}), target_name, task=task, **params).findings


def repeat_test_rows(findings, repeat_count):
    indices = np.tile(np.arange(len(findings.y)), repeat_count)
    return replace(findings, y=findings.y[indices], answers=findings.answers.take(indices))


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page()


def iterate_media(page, findings):
    page.set_content(page_of(findings))
    for name, (media, width) in MEDIA.items():
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        yield name


@pytest.mark.parametrize("name", TARGET_RANGES)
def test_regression_report_fits(page, name):
    for medium in iterate_media(page, build_findings(name)):
        assert page.evaluate(FIND_LAYOUT_ERRORS, MIN_FONT_PIXELS) == [], medium


@pytest.mark.parametrize(("name", "repeat_count"), [*((name, 1) for name in CLASS_NAMES), ("20 classes", 500)])
def test_classification_report_fits_and_shows_the_whole_matrix(page, name, repeat_count):
    findings = repeat_test_rows(build_findings(name), repeat_count)
    expected = confusion_matrix(findings.y, findings.answers.predictions)
    for medium in iterate_media(page, findings):
        assert page.evaluate(FIND_LAYOUT_ERRORS, MIN_FONT_PIXELS) == [], medium
        actual = np.zeros_like(expected)
        for row_label, column_label, count in page.evaluate(READ_MATRIX):
            actual[findings.classes.index(row_label), findings.classes.index(column_label)] += count
        np.testing.assert_array_equal(actual, expected, err_msg=medium)


def test_matrix_of_20_classes_is_not_split(page):
    for medium in iterate_media(page, build_findings("20 classes")):
        assert page.locator(".matrix:visible").count() == 1, medium
