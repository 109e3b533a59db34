"""A worklist in headless Chromium, as a data manager uses it: one site, a download, Back and print."""

import csv
import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import farflung
from protocol.messages.columns import TableOptions
from site_node.output.csv_cells import plain_cell
from site_node.output.filters import figure, percent
from site_node.output.wording import shown
from site_node.tables.read import read_table
from site_node.worklists.checked import read_lines
from site_node.worklists.memory import remembering
from site_node.worklists.writer import write_worklist

pytestmark = pytest.mark.xdist_group("report")

PULSE = "resting_pulse_per_minute"
AWKWARD = ["=1+1", "+49 30", "-2+3", "@SUM(A1)", 'say "a,b"', "two\nlines", "Zoë", "a;=1+1", "007", "3-12"]


def visits(site, pulses):
    rows = range(len(pulses))
    ids = [f"{site}-{row}" for row in rows]
    return pd.DataFrame(
        {"patient": ids, "day": "2026-03-05", PULSE: pulses, "haemoglobin_concentration": 70.0}
    )


@pytest.fixture(scope="module")
def scored():
    """368 rows are flagged at north, 10 milder ones at south, and none at west."""
    columns = [PULSE, "haemoglobin_concentration"]
    normal = pd.DataFrame(np.random.default_rng(0).normal(70, 8, (300, 2)), columns=columns)
    tables = {
        "north": visits("north", 1000.0 - np.arange(368)),
        "south": visits("south", 300.0 - np.arange(10)).assign(patient=AWKWARD, note=AWKWARD),
        "west": visits("west", [70.0]),
    }
    return farflung.score(farflung.top(normal, n=3, k=5, solving_set=True).model, tables, n=100, id="patient")


def shown_ids(page):
    return page.locator("#worklist tbody tr:visible [data-label=id]").all_text_contents()


def downloaded(page):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download CSV").click()
    data = started.value.path().read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def test_every_site_is_listed_and_a_part_says_what_it_is_part_of(opened, scored):
    with opened(scored) as page:
        sites, status = page.get_by_role("combobox"), page.locator("output")
        options = ["All sites", "north (100 of 368)", "south (10)", "west (0)"]
        assert sites.locator("option").all_inner_texts() == options
        assert (status.inner_text(), len(shown_ids(page))) == ("Showing the worst 100 of 378 rows", 100)
        sites.select_option("north")
        page.get_by_role("searchbox").fill("north-9")
        assert (
            status.inner_text() == "Showing 11 (matching “north-9”) among the worst 100 of 368 rows at north"
        )
        page.get_by_role("searchbox").fill("")
        sites.select_option("south")
        assert (status.inner_text(), shown_ids(page)) == ("Showing 10 rows at south", AWKWARD)


def test_the_download_holds_the_rows_shown_as_text(opened, scored):
    with opened(scored) as page:
        page.get_by_role("searchbox").fill("north-9")
        for _ in range(2):
            page.get_by_role("button", name="Row", exact=True).first.click()
        lines = downloaded(page)
        assert [line["id"] for line in lines] == [f"north-{row}" for row in [*range(99, 89, -1), 9]]
        record = scored.records()[9]
        assert lines[-1] == {name: str(value) for name, value in record.items()} | {"note": ""}
        page.get_by_role("searchbox").fill("")
        page.get_by_role("combobox").select_option("south")
        lines = downloaded(page)[::-1]
        guarded = [f"'{text}" for text in AWKWARD[:4]] + AWKWARD[4:7] + ["a;'=1+1"]
        assert [line["id"] for line in lines] == [*guarded, "'007", "'3-12"]
        assert [line["note"] for line in lines] == [*guarded, "007", "3-12"]
        assert [plain_cell(line["id"]) for line in lines] == AWKWARD


def test_after_back_the_rows_obey_the_controls(browser, scored, tmp_path):
    farflung.write_report(tmp_path / "report.html", scored)
    (tmp_path / "other.html").write_text("<p>another page")
    with browser.new_page(offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        page.get_by_role("combobox").select_option("south")
        page.get_by_role("searchbox").fill("zoë")
        page.goto((tmp_path / "other.html").as_uri())
        page.go_back()
        page.locator("output", has_text="Showing 1 (matching “zoë”)").wait_for()
        assert (page.get_by_role("combobox").input_value(), shown_ids(page)) == ("south", ["Zoë"])


def test_a_printout_states_its_filter_and_repeats_its_headings(opened, scored):
    with opened(scored) as page:
        page.get_by_role("combobox").select_option("north")
        page.get_by_role("searchbox").fill("pulse")
        sheets = [" ".join(each.extract_text().split()) for each in PdfReader(io.BytesIO(page.pdf())).pages]
    assert "Showing 100 (matching “pulse”) among the worst 100 of 368 rows at north" in sheets[0]
    listing = [sheet for sheet in sheets if re.search(r"north-\d+ 2026", sheet)]
    assert len(listing) > 1
    assert all("Rank Site Row Id day note Score Reasons" in sheet for sheet in listing)


@pytest.mark.parametrize("width", [390, 768, 1000])
def test_no_reason_breaks_in_mid_word(opened, scored, width):
    with opened(scored) as page:
        page.set_viewport_size({"width": width, "height": 900})
        words = page.locator(".reasons bdi:visible")
        assert set(words.evaluate_all("all => all.map(each => each.getClientRects().length)")) == {1}
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_staffs_page_shows_what_is_new(browser, scored, tmp_path):
    table = visits("p", [500.0, 400.0, 70.0, 300.0]).assign(note="<img src=x>")
    for month in (table[:2], table):
        rows = read_table(month, TableOptions(id="patient"))
        _, name = write_worklist(rows, scored.model.stored, "<i>north", tmp_path, tmp_path / "listed")
    with browser.new_page(offline=True) as page:
        page.goto((tmp_path / name).with_suffix(".html").as_uri())
        assert page.inner_text("h1") == "3 rows to check at <i>north, 1 new"
        assert (shown_ids(page), page.locator("i, img").count()) == (["p-3", "p-0", "p-1"], 0)
        page.get_by_label("New only").check()
        assert [(line["id"], line["new"], line["day"]) for line in downloaded(page)] == [
            ("p-3", "1", "2026-03-05")
        ]
        with page.expect_download() as started:
            page.get_by_role("button", name="Download CSV").click()
        with remembering(tmp_path / "listed") as memory:
            assert memory.dismiss(read_lines(shutil.copy(started.value.path(), tmp_path / "done.csv"))) == (
                1,
                [],
            )


def test_numbers_read_as_people_write_them():
    assert [percent(share) for share in (0, 1.7e-7, 0.0004, 0.25)] == ["0%", "under 0.01%", "0.04%", "25.0%"]
    assert [figure(number) for number in (2015.2, 20150.0, 2015)] == ["2015", "20,150", "2,015"]
    values = [1299999.55, 12345.678, 1e6, 0.1 + 0.2, 1 / 3]
    assert list(map(shown, values)) == ["1299999.55", "12345.678", "1000000", "0.3", "0.333333"]
