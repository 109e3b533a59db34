import html
import os
import re
import shutil
from contextlib import contextmanager

import pytest

import farflung
from tests.report.tables import ID, LABEL, PLANTED, labelled, site_tables

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def results():
    """One result of each job, on tables whose every name holds markup."""
    tables = site_tables()
    training = {site: table.drop(PLANTED) for site, table in tables.items()}  # so the rare value is new
    model = farflung.fit(training, id=ID, detectors="kmeans", alert_rate=0.05)
    return {
        "top": farflung.top(tables, n=12, k=5, id=ID, method="published"),
        "fit": model,
        "score": farflung.score(model, tables, n=12),
        "evaluate": farflung.evaluate(labelled(tables), LABEL, sites=2, id=ID, detectors="kmeans"),
    }


@pytest.fixture
def read(tmp_path):
    """A result's report as plain text. Every mark and bar must be inside its frame."""

    def text_of(result):
        farflung.write_report(tmp_path / "report.html", result)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert all(0 <= float(place) <= 100 for place in re.findall(r'="([^" ]*)%"', page))
        body = re.sub(r"</?(b|bdi|code)>", "", page[page.index("<body>") : page.index("<script>")])
        text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())
        assert not re.search(r"\b(nan|inf|None)\b", text)
        return text

    return text_of


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        stop = pytest.fail if os.environ.get("FARFLUNG_REQUIRE_ALL") == "1" else pytest.skip
        stop("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's report, and checks afterwards that it logged nothing and asked for nothing."""

    @contextmanager
    def open_report(result):
        path = tmp_path / "report.html"
        farflung.write_report(path, result)
        complaints, requests = [], []
        with browser.new_page(offline=True) as page:
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", lambda error: complaints.append(error.message))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(path.as_uri())
            yield page
        assert complaints == []
        assert requests == [path.as_uri()]

    return open_report
