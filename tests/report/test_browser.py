"""The reports in headless Chromium."""

from dataclasses import replace

import pytest

import farflung
from tests.report.tables import CATEGORY, ID, LEVELS, MARK, NUMBER, RARE, SITES, id_of

pytestmark = pytest.mark.xdist_group("report")


def ranks(page):
    """Of the rows shown. Those that show only for their own site have none."""
    cells = page.locator("#worklist tbody tr:visible > :first-child").all_inner_texts()
    return [int(cell) for cell in cells if cell.isdigit()]


def heading(page, name):
    return page.locator("#worklist thead").get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize("job", ["top", "score"])
def test_the_worklist_sorts_and_filters(opened, results, job):
    rows = results[job].records()

    def ranks_where(keep):
        chosen = [row["rank"] for row in rows if keep(row)]
        assert 0 < len(chosen) < len(rows)
        return chosen

    with opened(results[job]) as page:
        assert ranks(page) == list(range(1, 13))
        heading(page, "Row").click()
        assert ranks(page) == [row["rank"] for row in sorted(rows, key=lambda row: row["row"])]
        heading(page, "Rank").press("Enter")
        heading(page, "Rank").press("Space")
        assert ranks(page) == list(range(12, 0, -1))
        assert page.locator("#worklist [aria-sort]").get_attribute("aria-sort") == "descending"
        heading(page, "Id").click()
        by_id = sorted(rows, key=lambda row: (SITES.index(row["site"]), row["row"]))
        assert ranks(page) == [row["rank"] for row in by_id]
        heading(page, "Rank").click()

        page.get_by_role("combobox").select_option(SITES[0])
        assert ranks(page) == ranks_where(lambda row: row["site"] == SITES[0])
        page.get_by_role("searchbox").fill("SRC=SIZE")
        assert ranks(page) == ranks_where(lambda row: row["site"] == SITES[0] and NUMBER in row["reasons"])
        page.get_by_role("searchbox").fill(id_of(1, 2))
        assert ranks(page) == []
        assert page.locator("output").inner_text().startswith(f"Showing 0 (matching “{id_of(1, 2)}”) among")
        page.get_by_role("combobox").select_option("")
        assert ranks(page) == ranks_where(lambda row: row["id"] == id_of(1, 2))


def test_numbers_sort_by_value_and_blanks_go_last(opened, results):
    weights = [900.0, None, 1e21, 10_000.0, 0.0]
    outliers = [
        replace(row, local_weight=weight)
        for row, weight in zip(results["top"].outliers, weights, strict=False)
    ]
    with opened(replace(results["top"], outliers=outliers)) as page:
        heading(page, "At own site").click()
        assert ranks(page) == [5, 1, 4, 3, 2]
        heading(page, "At own site").click()
        assert ranks(page) == [3, 4, 1, 5, 2]


@pytest.mark.parametrize(
    ("job", "texts"),
    [
        ("top", [*SITES, ID, id_of(2, 0), RARE]),
        ("fit", [*SITES, ID]),
        ("score", [*SITES, id_of(2, 0), RARE]),
        ("evaluate", [ID, MARK]),
    ],
)
def test_markup_shows_as_text_and_the_page_fits_a_phone(opened, results, job, texts):
    with opened(results[job]) as page:
        shown = page.inner_text("body")
        assert [text for text in [NUMBER, CATEGORY, *LEVELS, *texts] if text not in shown] == []
        assert page.locator("i, img").count() == 0
        assert page.locator("script").count() == 1
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_policy_blocks_what_the_page_does_not_bring(browser, results, tmp_path):
    path = tmp_path / "report.html"
    farflung.write_report(path, results["fit"])
    (tmp_path / "dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    with path.open("a") as file:
        file.write("<img src=dot.svg><script>window.ran = true</script>")
    with browser.new_page(offline=True) as page:
        page.goto(path.as_uri())
        assert page.evaluate("[document.images[0].naturalWidth, 'ran' in window]") == [0, False]
