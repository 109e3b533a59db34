"""A site's file changes from month to month, and its model and settings go on serving."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import farflung
from farflung.admin.setup import SiteTerms, init_cluster
from protocol.messages.columns import TableOptions
from tests.daemons import start_cluster


def month(stages, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "patient_id": [f"p{seed}-{row}" for row in range(300)],
            "pulse": np.append(random.normal(70, 8, 299).round(1), 400),
            "stage": random.choice(stages, 300),
        }
    )


def test_each_month_keeps_its_worklist_with_ids_and_its_categories(tmp_path):
    data = tmp_path / "north.csv"
    month(["01", "02", "4+"], 0).to_csv(data, index=False)
    model, listed = farflung.fit(data), {}
    with start_cluster(tmp_path / "cluster", [data], timeout=60) as cluster, cluster.connect() as sites:
        for seed, stages in enumerate([["01", "02", "4+"], ["01", "02", "NA"]]):
            table = month(stages, seed)
            table.to_csv(data, index=False)
            name = farflung.score(model, sites, ignore="patient_id").counts["north"].worklist
            listed[name] = set(table.patient_id[model.score(data) > 1])
    folder = cluster.site_file("north").with_name("worklists")
    assert {path.name: set(pd.read_csv(path).id) for path in folder.glob("*.csv")} == listed
    assert len(listed) == 2 and all(listed.values())


def test_a_filtered_frame_s_row_numbers_are_not_pinned_as_the_id(tmp_path):
    month(["a"], 0).iloc[[0, 5, 6]].to_parquet(tmp_path / "north.parquet")
    init_cluster(tmp_path, [tmp_path / "north.parquet"])
    settings = tomllib.loads((tmp_path / "north/site.toml").read_text())
    assert (settings["id"], settings["columns"]) == ("patient_id", ["pulse", "stage"])


def test_a_cluster_ignores_a_column_where_it_is_and_refuses_one_that_is_nowhere(tmp_path):
    files = [tmp_path / "north.csv", tmp_path / "south.csv"]
    month(["a"], 0).assign(surname="x").to_csv(files[0], index=False)
    month(["a"], 1).to_csv(files[1], index=False)
    with pytest.raises(farflung.InputError, match="no column 'surnmae'"):
        init_cluster(tmp_path, files, SiteTerms(options=TableOptions(ignore=("surnmae",))))
    init_cluster(tmp_path, files, SiteTerms(options=TableOptions(ignore=("surname",))))
    settings = [tomllib.loads((tmp_path / file.stem / "site.toml").read_text()) for file in files]
    assert [each.get("ignore") for each in settings] == [["surname"], None]
