import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import skew
from sklearn.metrics import roc_auc_score

import farflung
from farflung.evaluation.measures import measure
from farflung.evaluation.splitting import deal, hold_out
from farflung.evaluation.verdict import verdict
from farflung.synthetic import COLUMNS, zhou_table


@pytest.fixture
def table():
    rows, anomalous = zhou_table(1_470, 30)
    return pd.DataFrame(rows, columns=COLUMNS).assign(verdict=np.where(anomalous, "fraud", "fine"))


def test_the_synthetic_data_follow_the_paper():
    rows, anomalous = zhou_table()
    assert (rows.shape, anomalous.sum()) == ((5_100, 8), 100)
    assert (rows == rows.round()).all(axis=0).tolist() == [False] * 4 + [True] * 4
    assert skew(rows[~anomalous]).min() > 1.5 > 3 * np.abs(skew(rows[anomalous])).max()


def test_measures_by_hand():
    found = measure("m", np.array([1, 0, 1, 1, 0], bool), np.array([3, 2, 0.9, 0.8, 0.1]))
    assert (found.precision, found.recall, found.f, found.flagged) == pytest.approx(
        (1 / 2, 1 / 3, 2 / 5, 2 / 5)
    )
    assert found.roc_auc == pytest.approx(4 / 6)
    assert found.average_precision == pytest.approx((1 + 2 / 3 + 3 / 4) / 3)
    assert found.normal_f == pytest.approx(2 / 5)
    assert found.roc[[0, -1]].tolist() == [[0, 0], [1, 1]]


def test_the_test_part_is_apart_and_has_its_share_of_each_class():
    anomalous = np.arange(300) < 6
    training, test = hold_out(anomalous, 1 / 3, np.random.default_rng(0))
    assert sorted([*training, *test]) == list(range(300))
    assert (len(test), anomalous[test].sum()) == (100, 2)


def test_only_a_skewed_split_makes_unlike_sites():
    random = np.random.default_rng(0)
    points = random.normal(size=(5_000, 2))

    def spread(split):
        sites = deal(points, 5, split, random)
        return np.std([points[sites == site].mean(axis=0) for site in set(sites)])

    assert spread("random") < 0.1 < 0.3 < spread("skewed")


def test_every_model_is_measured(table):
    result = farflung.evaluate(table, "verdict", sites=2, split="skewed", alert_rate=0.02)
    names = ["combined", "site1 alone", "site2 alone", "global model", "IsolationForest"]
    assert result.to_frame().model.tolist() == names
    assert (result.marks, result.test_rows, result.test_anomalies) == (["fraud"], 500, 10)
    assert f"ROC-AUC {result['combined'].roc_auc:.3f} against" in result.as_dict()["verdict"]
    assert min(result[name].roc_auc for name in ("combined", "global model", "IsolationForest")) > 0.97
    assert result["combined"].recall > 0.6


def test_neither_the_label_nor_a_row_counter_reaches_the_models():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 2)), columns=["a", "b"])
    result = farflung.evaluate(table.assign(no=range(900), y=[0] * 800 + [1] * 100), "y", sites=1)
    assert result.model.column_names("number") == ["a", "b"]
    assert result["combined"].roc_auc == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": "truth"}, "no column 'truth'"),
        ({"label": "d1"}, "--anomaly"),
        ({"label": "verdict", "anomaly": "theft"}, "fine, fraud"),
        ({"label": "verdict", "anomaly": ["fine", "fraud"]}, "at least two"),
        ({"label": [0, 1]}, "each of 1,500 rows"),
        ({"label": [np.nan] + [0, 1] * 749 + [1]}, "Row 0 has no label"),
        ({"label": "verdict", "sites": 0}, "sites"),
        ({"label": "verdict", "test_share": 1}, "test_share"),
        ({"label": "verdict", "colour": "red"}, "colour"),
    ],
)
def test_mistakes_are_explained(table, arguments, message):
    with pytest.raises(farflung.InputError, match=message):
        farflung.evaluate(table, **arguments)


def test_the_command(command, table, tmp_path):
    table.to_csv(tmp_path / "claims.csv", index=False)
    done = command(
        "evaluate", "claims.csv", "--label", "verdict", "--anomaly", "Fraud", "--json", "-o", "out.csv"
    )
    measures = json.loads(done.stdout)["measures"]
    assert len(measures) == len(pd.read_csv(tmp_path / "out.csv")) == 8
    assert measures[0]["roc_auc"] > 0.97


def test_labels_taken_from_the_table_are_not_measured(table):
    table = table.assign(verdict=np.where(table.verdict == "fine", 0, 1 + table.index % 2))
    expected = farflung.evaluate(table, "verdict", [1, 2]).records()
    for label, anomaly in (
        (table.verdict, [1, 2]),
        (table.verdict.tolist(), [1, 2]),
        (table.verdict > 0, None),
    ):
        result = farflung.evaluate(table, label, anomaly)
        assert result.records() == expected
        assert [role.name for role in result.agreement.roles if role.role == "ignored"] == ["verdict"]


def test_labels_in_another_order_are_refused(table):
    with pytest.raises(farflung.InputError, match="another order"):
        farflung.evaluate(table, table.verdict[::-1])


def test_the_verdict_tells_a_real_difference_from_noise():
    random, anomalous = np.random.default_rng(0), np.arange(1_000) < 50

    def said(ours, theirs):
        combined, *alone = (random.normal(size=1_000) + lead * anomalous for lead in (ours, theirs, theirs))
        words = verdict(anomalous, combined, alone)
        assert f"against {np.mean([roc_auc_score(anomalous, each) for each in alone]):.3f}" in words
        return words

    assert said(2, 1).startswith("The combined model beats a site alone")
    assert said(1, 2).startswith("The combined model does worse")
    assert 0.9 <= np.mean(["within noise" in said(1, 1) for _ in range(200)]) < 0.99
