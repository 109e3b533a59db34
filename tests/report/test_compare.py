"""The report of `compare`, as text and in headless Chromium."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import farflung
from protocol.errors import InputError
from tests.compare.trials import changed, fahrenheit, published, trial
from tests.report.tables import CATEGORY, ID, LEVELS, NUMBER, SITES, site_tables

pytestmark = pytest.mark.xdist_group("report")


def test_a_hundred_sites_lead_with_the_findings_and_fit_a_phone(opened):
    tables = {name: table[["temperature", "pulse", "sex"]] for name, table in trial(200).items()}
    clean = [published(name, table) for name, table in tables.items()]
    sources = {f"site {at}": clean[at % 6] for at in range(98)}
    west = tables["west"]
    sources |= {"west": west.assign(temperature=fahrenheit), "east": west.drop(columns="pulse")}
    with opened(farflung.compare(sources)) as page:
        assert page.locator("h1").inner_text() == "2 findings at 2 of 100 sites"
        assert page.locator("#findings h3").all_inner_texts() == ["east · pulse", "west · temperature"]
        assert page.locator("#finding-1 .camps .rest").count() == 99
        own, rest = (page.locator(f"#finding-2 .{side} circle") for side in ("own", "rest"))
        assert (own.count(), rest.count()) == (1, 99)
        assert own.bounding_box()["x"] > rest.last.bounding_box()["x"] + 300

        rows = page.locator("#grid tbody tr")
        assert rows.count() == 100
        marked = [float(each) for each in rows.nth(1).locator(".gross").inner_text().split()]
        assert marked == pytest.approx([2, fahrenheit(west).mean()], abs=0.06)
        rows.nth(1).get_by_role("link").click()
        assert page.locator(":target h3").inner_text() == "west · temperature"
        page.locator("#grid").get_by_role("button", name="temperature").click()
        assert rows.last.locator("th").inner_text() == "west"

        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("#grid .scroll").bounding_box()["height"] < 800


def test_markup_shows_as_text(opened):
    tables = site_tables()
    faults = {NUMBER: lambda t: t[NUMBER] + 50, CATEGORY: lambda t: t[CATEGORY] + "<img src=x>"}
    with opened(farflung.compare(changed(tables, SITES[2], **faults), id=ID)) as page:
        shown = page.inner_text("#findings")
        assert [text for text in (SITES[2], NUMBER, CATEGORY, *LEVELS) if text not in shown] == []
        assert (page.locator("i, img").count(), page.locator("script").count()) == (0, 1)


def test_a_change_and_the_releases_are_shown(read):
    tables = {name: table[["pulse", "age"]] for name, table in trial(2_000, sites=3).items()}
    releases = {name: published(name, table, epsilon=8) for name, table in tables.items()}
    west = tables["west"]
    late = published("west", west[:1000], west[1000:].assign(pulse=lambda t: t.pulse + 15), epsilon=8)
    text = read(farflung.compare(releases | {"west": late.model_copy(update={"advice": "It is stale"})}))
    for words in ("Recent change", "since 2030-02-01:", "west 2,000 2030-02-01 8", "Site west: It is stale"):
        assert words in text


CELLS = {
    "normal": lambda random, rows: random.normal(50, 10, rows).round(1),
    "huge": lambda random, rows: random.normal(size=rows) * 1e140,
    "tiny": lambda random, rows: random.normal(size=rows) * 1e-140,
    "narrow": lambda random, rows: 1e9 + random.normal(size=rows) * 1e-3,
    "constant": lambda random, rows: np.full(rows, random.choice([0, 7.5, 999])),
    "rare": lambda random, rows: (random.random(rows) < 0.05) * random.exponential(100, rows),
    "codes": lambda random, rows: random.integers(3, size=rows) + random.integers(2),
    "gaps": lambda random, rows: np.where(random.random(rows) < 0.9, np.nan, 1.5 + random.random(rows)),
    "empty": lambda random, rows: np.full(rows, np.nan),
    "text": lambda random, rows: random.choice(random.choice(list("abcd"), 2), rows),
    "dates": lambda random, rows: pd.date_range("2030", periods=rows),
}


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_any_mix_of_columns_gives_a_sound_report(read, seed):
    random = np.random.default_rng(seed)
    usual, releases = random.choice(list(CELLS), 3), {}
    for site in "abcde"[: random.integers(2, 6)]:
        kinds = np.where(random.random(3) < 0.3, random.choice(list(CELLS), 3), usual)
        rows, names = random.choice([10, 40, 300]), ["x", "y", random.choice(["z", "z", "w"])]
        table = pd.DataFrame(
            {name: CELLS[kind](random, rows) for name, kind in zip(names, kinds, strict=True)}
        )
        batches = [table, table.sample(frac=1, random_state=0).assign(x=CELLS[usual[0]](random, rows))]
        releases[site] = published(site, *batches[: random.integers(1, 3)], epsilon=[None, 8][seed % 4 == 0])
    try:
        result = farflung.compare(releases)
    except InputError as error:
        assert "No column is left" in str(error)
    else:
        assert " unknown " not in read(result)
        json.dumps(result.as_dict(), allow_nan=False)
