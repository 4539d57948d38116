"""A browser, and `--fail-on-missing-tool`, with which CI cannot pass by skipping tests."""

import shutil

import pytest

# The only skip that an installation cannot prevent. Start the reason with this prefix.
HARDWARE_SKIP_PREFIX = "needs hardware:"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def pytest_addoption(parser):
    parser.addoption("--fail-on-missing-tool", action="store_true", help="fail tests that skip for a missing tool")


def convert_skip_to_failure(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--fail-on-missing-tool"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(HARDWARE_SKIP_PREFIX):
            report.outcome = "failed"
            report.longrepr = f"--fail-on-missing-tool forbids this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return convert_skip_to_failure((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return convert_skip_to_failure((yield), collector.config)
