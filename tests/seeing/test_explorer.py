"""`widemargin explore`, run as a command and used through its page."""

import asyncio
import http.client
import json
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.path import Path as PolygonPath
from playwright.sync_api import expect, sync_playwright

from widemargin.cli.main import main
from widemargin.explorer import picture
from widemargin.explorer.datasets import generate_sample
from widemargin.explorer.files import FileDataset
from widemargin.explorer.request import FitRequest
from widemargin.explorer.worker import Worker
from widemargin.model.voting import Voting
from widemargin.plots.landscape import Landscape
from widemargin.solvers.control import Control
from widemargin.study.options import Journal, Options
from widemargin.tables.table import Reading

COLUMN_NAMES = ['<img src=x onerror="document.title=1">', "$_^$ it's \\"]
LABELS = ["</script><b>a", "'); raise SystemExit #"]
LONG_LABELS = [f"Adenocarcinoma_of_the_upper_left_lobe_{index:02}_not_otherwise_specified" for index in range(24)]
TIMEOUT_MS = 120_000  # A first fit compiles.
SVG = "{http://www.w3.org/2000/svg}"
HARD_SETTINGS = {"kernel": "poly", "gamma": 1000, "degree": 10, "coef0": 5}


@contextmanager
def run_explorer(*arguments, environment=None):
    command = [sys.executable, "-m", "widemargin", "explore", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/\?token=\w+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
            try:
                server.wait(60)
            finally:
                server.kill()


def write_csv(directory, columns, **options):
    pd.DataFrame(columns).to_csv(directory / "data.csv", index=False, **options)
    return str(directory / "data.csv")


@pytest.fixture(scope="module")
def data_path(tmp_path_factory):
    random = np.random.default_rng(0)
    rows = np.arange(60)
    columns = {
        "late": np.where(rows < 20, np.nan, random.normal(size=60)),
        **{name: random.normal(size=60) + 2 * (rows % 2) for name in COLUMN_NAMES},
        "early": np.where(rows < 20, random.normal(size=60), np.nan),
        "grade": np.where(rows < 40, 1.5, 2.5 + rows // 2 % 3),
        "kind": list("abc") * 20,
        "label": np.array(LABELS)[rows % 2],
    }
    return write_csv(tmp_path_factory.mktemp("data"), columns)


@pytest.fixture(scope="module")
def browser_log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("browser") / "argument"


def read_browser_argument(log_path):
    while not log_path.exists():  # pytest-timeout bounds this.
        time.sleep(0.05)
    return log_path.read_text().strip()


@pytest.fixture(scope="module")
def url(data_path, browser_log_path):
    """The server's "browser" is a command that logs its argument."""
    command = shlex.join(["sh", "-c", 'echo "$1" > "$0.tmp" && mv "$0.tmp" "$0"', str(browser_log_path), "%s"])
    with run_explorer(data_path, environment=os.environ | {"BROWSER": command}) as url:
        yield url
        redirect_path = Path.from_uri(read_browser_argument(browser_log_path))
    assert not redirect_path.parent.exists()


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def open_page(browser, url, width=1200):
    """Fails on a script error, or on a request to another origin."""
    errors = []
    origin = url.split("?")[0]
    with browser.new_context(viewport={"width": width, "height": 900}, reduced_motion="reduce") as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.url.startswith(origin) or errors.append(request.url))
        page.goto(url)
        wait_until_idle(page)
        yield page
    assert not errors


@pytest.fixture
def page(browser, url):
    with open_page(browser, url) as page:
        yield page


@pytest.fixture
def moons_page(browser, url):
    with open_page(browser, f"{url}#dataset=Moons") as page:
        yield page


def wait_until_idle(page):
    page.wait_for_selector("body[data-busy=false]")
    page.evaluate("new Promise(requestAnimationFrame)")


def set_controls(page, **values):
    """A slider's value is its position, which is log10 of the parameter for C, gamma, epsilon and weight."""
    for name, value in values.items():
        control = page.locator(f"[name={name}]")
        if isinstance(value, bool):
            control.set_checked(value)
        elif isinstance(value, str):
            control.select_option(value)
        else:
            control.fill(str(value))
        wait_until_idle(page)


def click_element(page, selector, **options):
    page.click(selector, **options)
    wait_until_idle(page)


def add_point(page, x=90, y=30):
    click_element(page, "#plot", position={"x": x, "y": y})


def get_code(page):
    return "\n".join(page.locator("#code pre").all_text_contents())


def run_code(page):
    plt.switch_backend("agg")
    namespace = {}
    exec(get_code(page).removesuffix("plt.show()"), namespace)
    plt.close("all")
    return namespace


def get_pixels(page):
    return page.evaluate("document.getElementById('plot').toDataURL()")


def get_state(page):
    controls = page.eval_on_selector_all("[name]", "fields => fields.map(field => [field.value, field.checked])")
    return get_code(page), controls, page.url


def get_texts(page, selector):
    return page.locator(selector).all_text_contents()


def save_picture(page, extension):
    with page.expect_download() as download:
        page.click(f"#save-{extension}")
    assert download.value.suggested_filename.endswith(f".{extension}")
    return download.value.path()


def save_svg(page):
    """Return the saved picture's root element and its text elements' contents."""
    root = ElementTree.parse(save_picture(page, "svg")).getroot()
    return root, [element.text for element in root.iter(f"{SVG}text")]


@contextmanager
def delay_data_responses(page):
    routes = []
    page.route("**/api/data", lambda route: routes.append(route))
    yield
    page.unroute("**/api/data")  # Playwright continues the pending requests.
    wait_until_idle(page)


# Models and code


def test_user_text_stays_text(page):
    assert get_texts(page, "[name=x] option") == ["late", *COLUMN_NAMES, "early", "grade"]
    assert get_texts(page, "#classes label") == sorted(LABELS)
    assert page.locator("img, script:not([src])").count() == 0
    namespace = run_code(page)
    assert [namespace["ax"].get_xlabel(), namespace["ax"].get_ylabel()] == COLUMN_NAMES
    assert namespace["model"].classes_.tolist() == sorted(LABELS)
    set_controls(page, x="0", class_weight="0")
    assert page.text_content("#note") == "Left out 20 rows with missing values."
    assert list(run_code(page)["model"][-1].class_weight) == [min(LABELS)]


@pytest.mark.parametrize(
    "settings",
    [
        {"dataset": "Moons", "C": 2, "gamma": 1, "class_weight": "1", "weight": 1},
        {"dataset": "Circles", "model": "NuSVC", "nu": 0.5, "kernel": "poly", "degree": 2, "coef0": 0, "scaled": False},
        {"dataset": "Three classes", "multi_class": "ovr", "class_weight": "balanced", "noise": 0.5},
        {"dataset": "Blobs", "model": "LinearSVC", "size": "30"},
        {"dataset": "Moons", "model": "ApproximateSVC", "n_components": 5},
        {"dataset": "Regression curve", "epsilon": -1},
        {"dataset": "Regression curve", "model": "NuSVR", "kernel": "sigmoid"},
        {"dataset": "Three classes", "kernel": "laplacian", "gamma": 0.3},
        {"dataset": "Regression curve", "model": "ApproximateSVR", "kernel": "laplacian"},
    ],
    ids=lambda settings: "-".join(settings.get(name, "") for name in ("dataset", "model", "kernel")),
)
def test_code_reproduces_metrics(page, settings):
    set_controls(page, **settings)
    namespace = run_code(page)
    for split in ("train", "test"):
        expected = namespace["model"].score(namespace[f"X_{split}"], namespace[f"y_{split}"])
        text = page.text_content(f"#{split}-score")
        assert float(text.rstrip("%")) / (100 if "%" in text else 1) == pytest.approx(expected, rel=5e-3)
    (rings,) = (line for line in namespace["ax"].lines if line.get_gid() == "support")
    assert page.text_content("#support") == f"{len(rings.get_xdata())} of {len(namespace['X_train'])}"


def test_laplacian_kernel_uses_manhattan_distance():
    request = FitRequest.from_json(build_fit_message(size=30, kernel="laplacian", gamma=0.5))
    X, y = request.split_points(request.train)
    model = request.build_model().fit(X, y)
    kernel_values = np.exp(-0.5 * np.abs(X[:, None] - X[model.support_]).sum(axis=2))
    assert model.decision_function(X) == pytest.approx(kernel_values @ model.dual_coef_[0] + model.intercept_)


def test_sigma_is_shown_for_rbf_only(page):
    set_controls(page, gamma=0.3)
    assert page.text_content("[data-for=gamma] .value") == "2 (σ = 0.5)"
    set_controls(page, kernel="laplacian")
    assert page.text_content("[data-for=gamma] .value") == "2"
    set_controls(page, kernel="linear")
    assert not page.is_visible("[name=gamma]")


def test_default_sample_overfits_as_gamma_rises(moons_page):
    def fit_with_gamma(position):
        with moons_page.expect_response("**/api/fit") as response:
            set_controls(moons_page, gamma=position)
        result = response.value.json()
        return *result["scores"], sum(line[0] == line[-1] for line in result["boundaries"])

    assert "SVC(kernel='rbf', C=1, gamma=1)" in get_code(moons_page)
    overfit_train_score, overfit_test_score, closed_boundary_count = fit_with_gamma(1.3)
    train_score, test_score, _ = fit_with_gamma(0)
    assert overfit_train_score > train_score
    assert overfit_test_score < test_score - 0.1
    assert closed_boundary_count >= 3


def test_one_class_legend_has_inliers_and_outliers(moons_page):
    set_controls(moons_page, model="OneClassSVM")
    assert get_texts(moons_page, "#legend li") == ["inlier", "outlier", "boundary", "support vector"]
    assert get_texts(moons_page, "#tools label") == ["Add", "Erase"]
    moons_page.locator("#plot").press("n")  # The leftmost point.
    expect(moons_page.locator("#hint")).to_contain_text("outlier")
    set_controls(moons_page, model="SVC")
    assert get_texts(moons_page, "#tools label") == ["class 0", "class 1", "Erase"]


def test_coincident_points_show_count_and_classes(page):
    set_controls(page, x="4", y="4", test=True)
    namespace = run_code(page)
    page.locator("#plot").press("n")
    for split, noun in (("train", "training"), ("test", "test")):
        labels = namespace[f"y_{split}"][namespace[f"X_{split}"][:, 0] == 1.5]
        expect(page.locator("#hint")).to_contain_text(f"{len(labels)} {noun} points")
        for label in LABELS:
            expect(page.locator("#hint")).to_contain_text(f"{label} ({(labels == label).sum()})")
    assert "coincident points" in page.text_content("#legend")
    root, texts = save_svg(page)
    assert "40" in texts
    plot_area = root.find(f".//{SVG}g[@clip-path]")
    sectors = [path for path in plot_area.iter(f"{SVG}path") if path.get("fill-opacity")]  # Test slices.
    assert len({sector.get("fill") for sector in sectors}) == 2
    page.locator("#plot").press("n")
    expect(page.locator("#hint")).to_contain_text("(2.5, 2.5)")


@pytest.mark.parametrize("is_regression", [False, True])
def test_default_columns_ignore_missing_values(tmp_path, is_regression):
    random = np.random.default_rng(0)
    signal_values = np.arange(200) % 2 + (random.normal(0, 0.1, 200) if is_regression else 0)
    noise_by_column = {"weak": 1.0, "strong": 0.1, "weaker": 2.0, "medium": 0.3}
    columns = {name: 1000 + signal_values + random.normal(0, noise, 200) for name, noise in noise_by_column.items()}
    columns["strong"][:2] = columns["medium"][2:4] = np.nan
    path = write_csv(tmp_path, columns | {"target": signal_values})
    dataset = FileDataset.read(path, Reading(), Options("target"), [], Journal(None, print))
    assert dataset.default_indices == ([1] if is_regression else [1, 3])


# Editing, undo and navigation


def test_add_drag_and_delete_by_pointer(page):
    set_controls(page, dataset="Blobs", kernel="linear", scaled=False, C=3)
    page.click("#clear")
    expect(page.locator("#notice")).to_contain_text("two classes")
    for tool, x in [(0, 200), (1, 500), (1, 650)]:
        page.check(f"[name=tool][value='{tool}']")
        add_point(page, x, 300)
    assert page.text_content("#support") == "2 of 3"
    box = page.locator("#plot").bounding_box()
    width = page.text_content("#width")

    def drag_point(start, end):
        page.mouse.move(box["x"] + start, box["y"] + 300)
        page.mouse.down()
        page.mouse.move(box["x"] + end, box["y"] + 300, steps=5)
        page.mouse.up()
        wait_until_idle(page)

    drag_point(650, 580)
    assert page.text_content("#width") == width
    assert "Not a support vector" in page.text_content("#hint")
    drag_point(500, 350)
    assert float(page.text_content("#width")) == pytest.approx(float(width) / 2, rel=0.02)
    click_element(page, "#undo")  # A drag is one step.
    assert page.text_content("#width") == width
    click_element(page, "#plot", position={"x": 580, "y": 300}, button="right")
    assert run_code(page)["y_train"].tolist() == [0, 1]
    page.click("#reset-points")
    expect(page.locator("#support")).to_contain_text("of 100")


def test_edit_by_keyboard(moons_page):
    page = moons_page
    page.keyboard.press("Tab")
    expect(page.locator("#plot")).to_be_focused()
    before = run_code(page)["X_train"]
    for key in ["n", "Delete", "n", "Enter", "ArrowUp", "Enter", *["Shift+ArrowDown"] * 20, "Enter"]:
        page.locator("#plot").press(key)
    wait_until_idle(page)
    after = run_code(page)["X_train"]
    assert len(after) == 100
    assert np.flatnonzero(~np.isin(before[:, 1], after[:, 1])).tolist() == sorted(before[:, 0].argsort()[:2])
    page.locator("[name=C]").press("End")
    expect(page.locator("#code")).to_contain_text("C=100000")


def test_undo_restores_discarded_edits(moons_page):
    page = moons_page
    add_point(page)
    edited_state = get_state(page)
    for discard_edits in [
        lambda: [set_controls(page, noise=noise) for noise in (0.2, 0.1)],
        lambda: set_controls(page, size="30"),
        lambda: set_controls(page, dataset="Regression curve"),
        lambda: click_element(page, "#resample"),
    ]:
        discard_edits()
        assert "Undo restores" in page.text_content("#note")
        discarded_state = get_state(page)
        click_element(page, "#undo")
        assert get_state(page) == edited_state
    for key, expected_state in [("Control+Shift+Z", discarded_state), ("Control+z", edited_state)]:
        page.keyboard.press(key)
        wait_until_idle(page)
        assert get_state(page) == expected_state


def test_state_survives_reload_and_navigation(page):
    set_controls(page, dataset="Three classes", model="NuSVC", gamma=0.65, class_weight="2", scaled=False, test=True)
    page.check("[name=tool][value='2']")
    add_point(page)
    expected_state = get_state(page)
    page.reload()
    wait_until_idle(page)
    assert get_state(page) == expected_state
    page.goto("about:blank")
    page.go_back()
    wait_until_idle(page)
    assert get_state(page) == expected_state
    set_controls(page, noise=0.1)
    page.reload()
    click_element(page, "#undo")
    assert get_state(page) == expected_state


def test_url_holds_settings(browser, page, url):
    set_controls(page, x="0", kernel="poly", C=1.3, degree=2, scaled=False, lift=True)
    params = dict(parse_qsl(urlsplit(page.url).fragment))
    assert params.items() >= {"kernel": "poly", "C": "20", "degree": "2", "scaled": "false"}.items()
    expected_state = get_state(page)
    with open_page(browser, page.url) as other_page:
        assert get_state(other_page) == expected_state
    page.goto(f"{url}#dataset=Moons&model=load&C=-1&gamma=x&seed=-5&size=7&tool=9&nu=")
    wait_until_idle(page)
    assert "SVC(kernel='rbf', C=1, gamma=1)" in get_code(page)
    page.go_back()
    wait_until_idle(page)
    assert get_state(page) == expected_state


# Agreement between the controls and the picture


@pytest.mark.parametrize("settings", [{"dataset": "Three classes"}, {"dataset": "Circles", "model": "OneClassSVM"}])
def test_switches_change_picture(page, settings):
    set_controls(page, **settings)
    images = [get_pixels(page)]
    for name in ("test", "lift"):
        set_controls(page, **{name: True})
        images.append(get_pixels(page))
    page.locator("#plot").press("ArrowLeft")
    wait_until_idle(page)
    assert len({*images, get_pixels(page)}) == 4


def test_columns_without_common_rows_give_empty_plot(page):
    set_controls(page, x="0", y="3")
    assert page.text_content("#notice").startswith("No row has values in both 'late' and 'early'")
    assert (page.text_content("#support"), get_code(page).strip()) == ("\N{EN DASH}", "")
    for tool in (0, 1):
        page.check(f"[name=tool][value='{tool}']")
        add_point(page, 200 + 200 * tool)
    namespace = run_code(page)  # It has no test points.
    assert (namespace["ax"].get_ylabel(), len(namespace["X_train"])) == ("early", 2)


def test_clear_leaves_lifted_view(moons_page):
    set_controls(moons_page, lift=True)
    click_element(moons_page, "#clear")
    expect(moons_page.locator("[name=lift]")).not_to_be_checked()
    for tool in (0, 1):
        moons_page.check(f"[name=tool][value='{tool}']")
        add_point(moons_page, 200 + 200 * tool)
    assert moons_page.text_content("#support") == "2 of 2"
    expect(moons_page.locator("[name=lift]")).to_be_enabled()


def test_actions_during_load_apply_to_new_dataset(moons_page):
    page = moons_page
    with delay_data_responses(page):
        page.select_option("[name=dataset]", "Regression curve")
        page.select_option("[name=size]", "30")
        page.select_option("[name=model]", "NuSVR")
    assert "NuSVR(" in get_code(page)
    assert page.text_content("#support").endswith("of 30")
    with delay_data_responses(page):
        page.select_option("[name=dataset]", "Three classes")
        page.click("#clear")
        for tool in (2, 0):
            page.check(f"[name=tool][value='{tool}']")
            page.click("#plot", position={"x": 200 + 100 * tool, "y": 200})
    assert "y_train = np.array([2, 0])" in get_code(page)
    expected_state = get_state(page)
    with delay_data_responses(page):
        page.select_option("[name=dataset]", "Circles")
        page.click("#undo")
    assert get_state(page) == expected_state


def test_failed_load_clears_picture_and_can_be_undone(moons_page):
    expected_state = get_state(moons_page)
    moons_page.route("**/api/data", lambda route: route.abort(), times=1)
    set_controls(moons_page, dataset="Circles")
    assert "server has stopped" in moons_page.text_content("#notice")
    assert moons_page.text_content("#support") == "\N{EN DASH}"
    click_element(moons_page, "#undo")
    assert get_state(moons_page) == expected_state


def test_burst_of_changes_sends_first_and_last(page):
    requests = []
    page.on("request", lambda request: request.url.endswith("fit") and requests.append(request))
    page.eval_on_selector(
        "[name=C]",
        """slider => { for (let k = 0; k <= 40; k++) {
            slider.value = k / 20; slider.dispatchEvent(new Event("input", { bubbles: true })); } }""",
    )
    wait_until_idle(page)
    assert len(requests) == 2
    assert "C=100," in get_code(page)


def test_infeasible_setting_is_explained(page):
    set_controls(page, dataset="Three classes", model="NuSVC", multi_class="ovr", nu=0.9)
    assert "largest feasible nu" in page.text_content("#notice")
    set_controls(page, nu=0.3)
    assert page.text_content("#notice") == ""


def test_compilation_is_reported(page):
    page.route("**/api/fit", lambda route: None)
    page.route("**/api/status", lambda route: route.fulfill(json={"compiling": True}))
    page.fill("[name=C]", "1")
    expect(page.locator("#notice")).to_contain_text("Compiling")


# Saved pictures


def test_saved_pictures(page):
    for is_lifted in (True, False):
        set_controls(page, lift=is_lifted)
        root, texts = save_svg(page)
        tags = {element.tag.removeprefix(SVG) for element in root.iter()}
        assert tags <= {"svg", "g", "clipPath", "rect", "path", "circle", "text"}
        assert {*COLUMN_NAMES, *LABELS, "support vector"} <= set(texts)
        ring_count = sum(circle.get("fill") == "none" for circle in root.iter(f"{SVG}circle"))
        assert ring_count == int(page.text_content("#support").split()[0]) + 1  # The legend has one.
    pixels = plt.imread(save_picture(page, "png"), format="png")
    assert pixels.shape == (2 * int(root.get("height")), 2 * int(root.get("width")), 4)
    assert (pixels[..., 3] == 1).all()
    assert (pixels[:1200, :, :3].min(axis=2) < 0.99).mean() > 0.7  # The regions are shaded.


@pytest.mark.parametrize("voting", [Voting(3), Voting(3, against_rest=True)], ids=["ovo", "ovr"])
def test_vector_bands_match_raster_shading(voting):
    xs = np.linspace(-2, 2, 30)
    grid = np.stack(np.meshgrid(xs, xs), axis=-1).reshape(-1, 2)
    landscape = Landscape.of(xs, xs, voting, 3 * np.sin(np.random.default_rng(0).normal(size=(3, 2)) @ grid.T + 1))
    palette_indices = np.array([0, 2, 3])
    actual = np.ones((len(grid), 3))
    for color, polygons in landscape.compute_bands(palette_indices):
        crossing_counts = sum(PolygonPath(polygon).contains_points(grid * (1 - 1e-9)) for polygon in polygons)
        actual[crossing_counts % 2 == 1] = to_rgb(color)
    rgba = landscape.shading(palette_indices).reshape(-1, 4) / 255
    assert actual == pytest.approx(1 - rgba[:, 3:] * (1 - rgba[:, :3]), abs=0.06)


def test_boundary_is_unaffected_by_other_class_pairs():
    xs = np.linspace(-1, 1, 10)
    x, y = (values.ravel() for values in np.meshgrid(xs, xs))
    class_scores = np.stack([x - 0.05, 0 * x, y - x - 9, 0 * x - 9])  # Classes 2 and 3 tie on a diagonal.
    voting = Voting(4)
    landscape = Landscape.of(xs, xs, voting, class_scores[voting.positive] - class_scores[voting.negative])
    assert np.concatenate(landscape.boundaries())[:, 0] == pytest.approx(0.05)


# Accessibility and layout


def test_every_control_has_accessible_name(moons_page):
    session = moons_page.context.new_cdp_session(moons_page)
    slider_names = set()
    for settings in [
        {"model": "ApproximateSVC", "kernel": "poly", "class_weight": "1"},
        {"model": "NuSVC"},
        {"dataset": "Regression curve"},
    ]:
        set_controls(moons_page, **settings)
        for node in session.send("Accessibility.getFullAXTree")["nodes"]:
            if (role := node.get("role", {}).get("value")) in ("slider", "combobox", "checkbox", "radio", "button"):
                assert node["name"]["value"].strip()
                if role == "slider":
                    slider_names.add(node["name"]["value"].split()[0])
    assert slider_names == {"C", "ν", "ε", "gamma", "degree", "coef0", "Landmarks", "Weight", "Noise"}


def assert_no_overflow(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    overflowing_texts = page.eval_on_selector_all(
        "#metrics div, #tools label, #classes, #legend li, fieldset, fieldset label, #hint, button",
        "elements => elements.filter(item => item.scrollWidth > item.clientWidth + 1).map(item => item.textContent)",
    )
    assert overflowing_texts == []


def test_plot_stays_visible_on_narrow_screen(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.locator("[name=C]").scroll_into_view_if_needed()
    expect(page.locator("#plot")).to_be_in_viewport(ratio=1)
    assert_no_overflow(page)


def test_layout_with_many_long_class_names(browser, tmp_path):
    class_indices = np.arange(240) % len(LONG_LABELS)
    X = np.column_stack(np.divmod(class_indices, 6)) + np.random.default_rng(0).normal(0, 0.2, (240, 2))
    columns = {f"{'very_long_column_name_' * 4}{axis}": X[:, axis] for axis in range(2)}
    path = write_csv(tmp_path, columns | {"label": np.array(LONG_LABELS)[class_indices]})
    with run_explorer(path, "--no-browser") as url, open_page(browser, url, width=390) as page:
        set_controls(page, class_weight="23")
        page.locator("#plot").press("n")
        expect(page.locator("#hint")).to_contain_text("Adenocarcinoma")
        assert_no_overflow(page)
        assert get_texts(page, "#classes label") == LONG_LABELS
        icons = page.eval_on_selector_all("#classes svg", "icons => icons.map(icon => icon.innerHTML)")
        assert len(set(icons)) == len(LONG_LABELS)
        expect(page.get_by_role("slider", name=f"Weight of {LONG_LABELS[23]}")).to_be_visible()
        page.get_by_role("radio", name=LONG_LABELS[23]).check()
        assert set(LONG_LABELS) <= set(save_svg(page)[1])
        page.set_viewport_size({"width": 1200, "height": 900})
        assert_no_overflow(page)


def test_layout_with_four_digit_targets(browser, tmp_path):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    columns = {"a": X[:, 0], "b": X[:, 1], "price": (5000 + 1000 * X[:, 1]).round()}
    path = write_csv(tmp_path, columns, sep=";", decimal=",")
    with run_explorer(path, "--target", "price", "--no-browser") as url, open_page(browser, url, width=390) as page:
        assert page.text_content("#note") == "A random 1,000 of 1,500 rows are used."
        assert page.text_content("#support").endswith("of 700")
        set_controls(page, epsilon=-2.5, C=1)
        assert "C=10000, epsilon=3.2," in get_code(page)
        assert {"b", "price", "5000"} <= set(save_svg(page)[1])
        page.locator("#plot").press("n")
        expect(page.locator("#hint")).to_contain_text(f", {run_code(page)['y_train'].min():.0f})")
        assert_no_overflow(page)
        expected_state = get_state(page)
        page.reload()
        wait_until_idle(page)
        assert get_state(page) == expected_state


# The server


def get_token(url):
    return dict(parse_qsl(urlsplit(url).query))["token"]


def send_request(url, method, path, body=None, **headers):
    """Send the page's headers, except those that `headers` replaces or sets to None."""
    host = urlsplit(url).netloc
    headers = {"Origin": f"http://{host}", "Authorization": f"Bearer {get_token(url)}"} | headers
    with closing(http.client.HTTPConnection(host, timeout=120)) as connection:
        connection.request(method, path, body, {name: value for name, value in headers.items() if value})
        response = connection.getresponse()
        return response.status, response.read()


def build_fit_message(size=1000, **settings):
    defaults = {"model": "SVC", "kernel": "rbf", "C": 1, "gamma": 1, "class_weight": None, "multi_class": "ovo"}
    sample = generate_sample({"dataset": "Moons", "size": size, "noise": 1, "seed": 0})
    return sample | {"clientId": "test", "serial": 1, "classes": [0, 1], "settings": defaults | settings}


def test_slow_fit_is_stopped(monkeypatch):
    monkeypatch.setattr(picture, "TIME_LIMIT", 1e-3)
    request = FitRequest.from_json(build_fit_message(**HARD_SETTINGS))
    assert "stopped after" in picture.compute_picture(request, Control())["notes"][0]


def test_superseded_requests_are_cancelled():
    hard = FitRequest.from_json(build_fit_message(**HARD_SETTINGS))
    easy = FitRequest.from_json(build_fit_message())

    async def send_requests(worker):
        requests = [("a", 1, hard), ("a", 2, hard), ("b", 1, easy), ("a", 4, easy), ("a", 3, easy)]
        return await asyncio.gather(*(worker.fit_model(*request) for request in requests))

    with closing(Worker()) as worker, ThreadPoolExecutor() as pool:  # Playwright runs an event loop on this thread.
        responses = pool.submit(asyncio.run, send_requests(worker)).result()
    assert [response is not None for response in responses] == [False, False, True, True, False]


def test_token_is_required(url):
    token = get_token(url)
    routes = [("GET", "/"), *(("POST", f"/api/{name}") for name in ("config", "data", "fit", "status"))]
    for method, path in routes:
        for invalid_token in ("", token[:-1], f"{token}0", "é"):
            assert send_request(url, method, path, "{}", Authorization=f"Bearer {invalid_token}")[0] == 403
        for query in ("", "?token=", "?token=%C3%A9"):
            assert send_request(url, method, path + query, "{}", Authorization=None)[0] == 403
    assert send_request(url, "GET", f"/?token={token}", Authorization=None)[0] == 200


def test_browser_gets_no_cookie(page):
    assert page.context.cookies() == []


def test_browser_command_line_has_no_token(browser, url, browser_log_path):
    file_url = read_browser_argument(browser_log_path)
    assert get_token(url) not in file_url
    redirect_path = Path.from_uri(file_url)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (redirect_path, redirect_path.parent)] == [0o600, 0o700]
    with browser.new_page() as page:
        page.goto(file_url, wait_until="commit")
        expect(page.locator("[name=dataset]")).to_have_value("file")


def test_foreign_origin_host_and_large_body_are_rejected(url):
    for headers, expected_status in [
        ({}, 200),
        ({"Origin": None}, 403),
        ({"Origin": "http://site.invalid"}, 403),
        ({"Host": "site.invalid", "Origin": "http://site.invalid"}, 400),
    ]:
        assert send_request(url, "POST", "/api/config", "{}", **headers)[0] == expected_status
    assert send_request(url, "POST", "/api/fit", b" " * (2**20 + 1))[0] == 413


def test_malformed_requests_get_error_messages(url):
    valid = build_fit_message()
    invalid_messages = [
        [],
        valid | {"train": [[0, 0, 7]]},
        valid | {"train": valid["train"] * 3},
        build_fit_message(model="load"),
        build_fit_message(C=-1),
        build_fit_message(kernel="laplacian", gamma=-1),
        build_fit_message(kernel="laplacian", gamma="1"),
    ]
    for body in ["{", *map(json.dumps, invalid_messages)]:
        status, response = send_request(url, "POST", "/api/fit", body)
        assert status in (400, 422)
        assert json.loads(response)["error"]
    source = {"dataset": "Moons", "size": "1); print(1", "noise": 0, "seed": 0}
    assert send_request(url, "POST", "/api/data", json.dumps(source))[0] == 422


def test_invalid_command_line_arguments(url, data_path, capsys):
    for arguments, expected_text in [
        (["--port", str(urlsplit(url).port)], "Give another"),
        (["--target", "label"], "need a data file"),
        ([data_path, "--columns", "late", "kind"], "numeric features"),
        ([data_path, "--target", "lable"], "Did you mean"),
    ]:
        assert main(["explore", "--no-browser", *arguments]) == 1
        assert expected_text in capsys.readouterr().err
