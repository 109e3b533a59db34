"""What farflung 0.1.0 wrote opens whole. The files in format1/ were written by it, and never change.

Their tables are made up, and their keys guard nothing.
"""

import json
import shutil
import tomllib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import farflung
from tests.daemons import Cluster, edit, reserved_port

FILES = Path(__file__).with_name("format1")
THEN = json.loads((FILES / "expected.json").read_text())


@pytest.mark.parametrize("name", ["neighbours", "vote", "solving-set"])
def test_a_model_scores_as_it_did_and_survives_saving_again(name, tmp_path):
    model = farflung.load(FILES / f"{name}.ffm")
    model.save(tmp_path / "again.ffm")
    for each in (model, farflung.load(tmp_path / "again.ffm")):
        np.testing.assert_allclose(each.score(FILES / "new.csv"), THEN[name]["scores"], rtol=1e-9)
        worst = farflung.score(each, FILES / "new.csv", n=40).worst
        assert {row.id: row.reasons[0].column for row in worst} == THEN[name]["first_reasons"]
        assert len(each.records()) == len(THEN[name]["sites"])
        for now, then in zip(each.records(), THEN[name]["sites"], strict=True):
            assert then.items() <= now.items()


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(FILES / "cluster", tmp_path / "cluster", copy_function=shutil.copyfile)
    for key in tmp_path.rglob("*.key"):
        key.chmod(0o600)  # git does not keep this
    return tmp_path / "cluster"


@contextmanager
def running(folder):
    with reserved_port() as port:
        for file in (folder / "cluster.toml", folder / "north/site.toml"):
            file.write_text(file.read_text().replace(":7600", f":{port}"))
        cluster = Cluster(folder / "cluster.toml")
        cluster.start("north")
        try:
            cluster.wait_until_ready()
            yield cluster
        finally:
            cluster.stop()


def test_a_site_starts_with_its_cap_as_spent_as_it_was(folder):
    with running(folder) as cluster:
        status = cluster.connect().status()["north"]
        assert (status.allow_rows, status.rows_sent) == (30, THEN["top"]["rows_sent"])
        model = farflung.fit(cluster.connect(), detectors="kmeans")
        assert (model.agreement.published["north"].epsilon, model.column_names("category")) == (8, [])
        edit(cluster.site_file("north"), allow_rows=THEN["top"]["rows_sent"])
        with pytest.raises(farflung.SiteRefused, match="cap"):
            farflung.top(cluster.connect(), n=20, k=5)
        assert cluster.connect().status()["north"].rows_sent == THEN["top"]["rows_sent"]


def test_rows_that_had_left_are_not_charged_again(folder):
    with running(folder) as cluster:
        edit(cluster.site_file("north"), allow_rows=260)
        farflung.top(cluster.connect(), n=5, k=5, method="nested-loop")
        assert cluster.connect().status()["north"].rows_sent == 260


def test_a_ledger_lists_its_jobs(folder, command):
    ledger = json.loads(command("site", "ledger", folder / "north", "--json").stdout)
    assert [job["purpose"] for job in ledger["jobs"]] == ["top", "fit", "score"]
    assert [f"N{row}" for row in ledger["jobs"][0]["ids"]] == sorted(
        THEN["top"]["ids"], key=lambda id_: int(id_[1:])
    )


def test_cards_still_enrol(folder, command, tmp_path):
    command("cluster", "init", "study")
    command("cluster", "add", "study", folder / "north/site.card")
    assert farflung.connect(tmp_path / "study").names == ("north",)
    card = folder / "coordinator.card"
    command("site", "init", "east", FILES / "new.csv", "--coordinator", card, "--address", "127.0.0.1:7601")
    listed = tomllib.loads((tmp_path / "east/site.toml").read_text())["coordinators"]
    assert listed == [tomllib.loads(card.read_text())]
