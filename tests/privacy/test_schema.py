"""What a draft declares, and how the schema pins the reading of a table."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import farflung
from farflung.admin.publishing import checked_schema
from farflung.admin.setup import SiteTerms, init_cluster, plan_site
from protocol import codec
from protocol.errors import InputError, SiteRefused
from protocol.messages.columns import TableOptions
from site_node.daemon.source import Source
from site_node.privacy.schema import draft_schema
from site_node.settings import read_site
from site_node.tables.read import read_table
from tests.daemons import edit
from tests.privacy.sites import ANALYST, Site, flagging_above, visits

FIRST = visits(600)
PERSONAL = {
    "contact": [f"user{n}@example.org" for n in range(12)],
    "ref": [f"DE{n:02}3704004405320130{n:02}" for n in range(12)],
    "caller": [f"+44 20 7946 09{n:02}" for n in range(12)],
    "seen": ["Anna Berg", "John Doe", "Maria Lopez", "Wei Chen"],
    "surname": ["Okafor", "Lindqvist", "Nakamura"],
    "card_number": [4000123412340000 + 7 * n for n in range(12)],
}


def draft(**columns):
    return draft_schema(read_table(pd.DataFrame(columns), TableOptions()), 10).columns


def test_a_draft_is_coarse_and_ignores_the_farthest_cells():
    cells = np.random.default_rng(0).normal(171.3, 9.7, 500)
    assert draft(height=cells) == draft(height=np.r_[cells[:-5], [1e9] * 5])
    assert (draft(height=cells)[0].centre, draft(height=cells)[0].scale) == (172, 8)


def test_a_draft_names_only_a_few_common_values():
    assert draft(ward=["a"] * 10 + ["b"] * 9 + ["c"] * 30)[0].values == ("a", "c")
    assert [len(draft(code=[f"x{n}" for n in range(count)] * 10)[0].values) for count in (24, 25)] == [24, 0]


def test_a_value_needs_enough_persons(tmp_path):
    frame = FIRST.assign(patient=np.arange(600) // 20, ward=["isolation"] * 20 + ["surgery"] * 580)
    assert Site(tmp_path, frame, person="patient").release().declared.categories[0].values == ("surgery",)


def test_a_centre_needs_enough_persons(tmp_path):
    patients = np.arange(600) // 20
    frame = visits(600).assign(patient=patients, viral_load=np.where(patients == 3, 48_000, np.nan))
    declared = Site(tmp_path, frame, person="patient").release().declared.by_name
    assert (declared["viral_load"].kind, declared["pulse"].kind) == ("label", "number")


def test_personal_columns_are_labels_on_files_too_unless_they_are_kept():
    frame = FIRST.assign(**{name: np.resize(values, 600) for name, values in PERSONAL.items()})
    assert {each.name for each in draft(**frame) if getattr(each, "note", "") == "looks personal"} == {
        *PERSONAL
    }
    model = farflung.fit(frame, detectors="kmeans", keep="surname")
    assert {each.name for each in model.stored.space.columns} == {"pulse", "weight", "ward", "surname"}


def test_an_upgraded_site_names_no_value_until_its_operator_has_looked(tmp_path, command):
    site = Site(tmp_path / "clinic", FIRST, allow_rows=100)
    site.schema.unlink()
    with pytest.raises(InputError):  # this version's settings name the file, so it was lost
        site.describe()
    edit(site.path, schema_file=None, epsilon=None)
    assert b"surgery" not in codec.encode(site.describe("top"))
    shown = json.loads(command("site", "schema", site.folder, "--json").stdout)["columns"]
    assert shown[-1]["values"] == ["cardiology", "oncology", "surgery"]
    assert b"surgery" in codec.encode(site.describe())


def test_new_data_changes_no_schema_and_a_new_draft_keeps_the_operators_edits(tmp_path):
    site = Site(tmp_path, FIRST)
    site.schema.write_text(site.schema.read_text().replace('"surgery",', '"surgery", "icu",'))
    before = site.schema.read_text()
    site.write(FIRST.assign(pulse=FIRST.pulse * 100, ward="maternity"))
    assert b"maternity" not in codec.encode(site.release())
    assert site.schema.read_text() == f"published = true\n{before}"
    file, _ = checked_schema(site.settings, again=True)
    assert (file.columns[0].scale, file.columns[2].values[-1], file.published) == (512, "icu", True)


def test_an_operators_label_is_measured_by_no_job(tmp_path):
    site = Site(tmp_path, FIRST, allow_rows=100)
    site.schema.write_text(
        site.schema.read_text().replace('"weight"\nkind = "number"', '"weight"\nkind = "label"')
    )
    for job in ("fit", "top"):
        assert [each.kind for each in site.describe(job).columns if each.name == "weight"] == ["empty"]
    with pytest.raises(SiteRefused, match="does not measure weight"):
        site.describe(keep=("weight",))


def test_a_cell_that_does_not_fit_is_missing_and_only_the_site_is_told(tmp_path, caplog):
    whole = FIRST.assign(pulse=FIRST.pulse.astype(int))
    site = Site(tmp_path, whole.assign(weight=[f"{n},5 kg" for n in range(600)]))
    cells = ["1,234 kg", "7", "160 lb", "n.d.", "1e999", "<2,5 kg", *["80 kg"] * 594]
    site.write(whole.assign(weight=cells, later=[*range(599), "pending"]))
    read = Source().snapshot(site.settings).table
    np.testing.assert_array_equal(read.numbers[:7, 1], [1.234, 7, np.nan, np.nan, np.nan, 2.5, 80])
    assert read.names == ("pulse", "weight", "ward") and "3 cells of weight" in caplog.text
    listed = pd.read_csv(site.settings.worklists / site.score(flagging_above(500, "weight")).worklist)
    assert list(listed.id) == ["v2", "v3", "v4"] and "160 lb" in listed.remarks[0]


def test_a_category_that_names_no_value_still_serves_its_own_worklist(tmp_path):
    frame = FIRST.assign(
        drug=[f"drug {row % 30}" for row in range(600)], tag=[f"t{row % 290}" for row in range(600)]
    )
    frame.loc[[5, 7], "drug"] = "drgu 5", "DRUG 7"
    site = Site(tmp_path, frame)
    scored = site.score(flagging_above(500))
    listed = pd.read_csv(site.settings.worklists / scored.worklist)
    assert list(listed.id) == ["v5"] and listed.reasons[0].startswith("drug drgu 5")
    assert b"drug 1" not in codec.encode(site.release())


def test_a_mistyped_value_is_listed_though_the_model_lets_it_pass(tmp_path):
    frame = FIRST.copy()
    frame.loc[[5, 7], "ward"] = "surgrey", "icu"
    site = Site(tmp_path, frame)
    model = farflung.fit(visits(600).assign(ward=["surgery", "icu"] * 300), id="visit_id").stored
    scored = site.score(model.model_copy(update={"level": 1e9}))
    listed = pd.read_csv(site.settings.worklists / scored.worklist)
    assert list(listed.id) == ["v5"] and listed.reasons[0].startswith("ward surgrey")


def test_dismiss_says_what_names_a_row_at_a_site_with_no_id(tmp_path, command):
    site = Site(tmp_path, FIRST.drop(columns="visit_id"))
    site.score(flagging_above(500))
    assert "column `row`" in command("site", "dismiss", site.folder, "v5", code=2).stderr


def test_a_site_with_persons_but_no_id_is_told_what_that_costs(tmp_path):
    FIRST.drop(columns="visit_id").assign(patient=[f"p{row // 3}" for row in range(600)]).to_csv(
        tmp_path / "data.csv", index=False
    )
    terms = SiteTerms(person="patient")
    site = plan_site(tmp_path, tmp_path / "data.csv", terms, [], name="north", address="127.0.0.1:7600")
    assert "cannot tell a known person's new rows" in site.remarks[0]


def test_one_table_can_serve_several_sites(tmp_path):
    FIRST.to_csv(tmp_path / "all.csv", index=False)
    init_cluster(tmp_path, [tmp_path / "all.csv"], SiteTerms(site_column="ward"))
    for ward, rows in FIRST.groupby("ward"):
        table = Source().snapshot(read_site(tmp_path / ward / "site.toml")).table
        assert (list(table.ids.levels), table.names) == (list(rows.visit_id), ("pulse", "weight"))


def test_a_cell_cannot_name_a_folder_outside_the_cluster(tmp_path):
    for name in ("..", "../up"):
        FIRST.assign(ward=name).to_csv(tmp_path / "all.csv", index=False)
        with pytest.raises(InputError, match="name"):
            init_cluster(tmp_path / "cluster", [tmp_path / "all.csv"], SiteTerms(site_column="ward"))
    assert [each.name for each in tmp_path.iterdir()] == ["all.csv"]


def test_a_query_is_read_for_each_job_and_the_site_recovers_with_its_database(tmp_path):
    database = tmp_path / "clinic.db"

    def add(frame):
        with closing(sqlite3.connect(database)) as connection:
            frame.to_sql("visits", connection, index=False, if_exists="append")

    add(FIRST)
    terms = SiteTerms(query="SELECT * FROM visits", incoming_query="SELECT * FROM visits LIMIT 7")
    plan_site(tmp_path, f"sqlite:///{database}", terms, [ANALYST], address="127.0.0.1:1").write()
    source, site = Source(), Site(tmp_path)
    assert len(source.snapshot(site.settings).table) == 600
    database.rename(tmp_path / "away")
    with pytest.raises(InputError, match="cannot be read"):
        site.describe()
    (tmp_path / "away").rename(database)
    add(visits(100, 600))
    assert len(source.snapshot(site.settings).table) == 700
    assert site.score(flagging_above(70)).rows == 7
