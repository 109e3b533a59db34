"""Every job on every kind of source: equal to the brute-force oracle, and to the embedded answer."""

import csv
import itertools
from contextlib import contextmanager

import numpy as np
import pytest

import farflung
from farflung.api.sources import as_sites
from tests import oracle
from tests.daemons import start_cluster
from tests.spark_support import MASTER, on_spark, spark_session

SIZES = {"north": 190, "empty": 0, "south": 130}
WARDS = ["east", "west", "icu"]
K = 6
READING = {"id": "patient"}


class Tables:
    """Records with an id, a counter, numbers of unlike scale, a category and gaps, as two exports."""

    def __init__(self, folder):
        random = np.random.default_rng(0)
        self.paths = [folder / f"{name}.csv" for name in SIZES]
        count = sum(SIZES.values())
        self.numbers = random.standard_t(4, (count, 3)) * [1, 30, 0.01] + [0, 500, 0]
        self.numbers[random.choice(count, 30, replace=False), 1] = np.nan
        self.numbers[200, 0] = 40
        self.wards = random.permutation(np.resize(WARDS, count)).astype(object)
        self.wards[7] = "iuc"
        self.cuts = np.cumsum(list(SIZES.values()))[:-1]
        for path, rows in zip(self.paths, np.split(np.arange(count), self.cuts), strict=True):
            lines = [["patient", "seq", "a", "b", "c", "ward"]]
            for row in rows:
                numbers = ["?" if np.isnan(each) else repr(each) for each in self.numbers[row].tolist()]
                lines.append([f"p{row}", str(row), *numbers, self.wards[row]])
            if path.stem == "south":
                lines = [
                    [cell.replace(".", ",").upper() for cell in line[:0:-1]] + line[:1] for line in lines
                ]
            path.write_text(
                "".join((";" if path.stem == "south" else ",").join(line) + "\n" for line in lines)
            )

    def points(self):
        """The feature space by its definition: a gap takes the mean, and a rare value stands far out."""
        scaled = (self.numbers - np.nanmean(self.numbers, axis=0)) / np.nanstd(self.numbers, axis=0)
        levels = [self.wards == ward for ward in WARDS] + [(self.wards == "iuc") * len(self.wards) ** 0.5]
        return np.column_stack([np.nan_to_num(scaled), *levels])

    def ranking(self, weight="sum"):
        return oracle.ranking(np.split(self.points(), self.cuts), K, weight)


@contextmanager
def opened(kind, paths, folder, **reading):
    if kind == "daemons":
        with start_cluster(folder, paths, **reading) as cluster, cluster.connect() as sites:
            yield sites
    else:
        if kind == "spark":
            spark_session()
        with as_sites(paths, spark=MASTER if kind == "spark" else None) as sites:
            yield sites


KINDS = ["embedded", pytest.param("daemons", marks=pytest.mark.xdist_group("contract"))]
KINDS += [pytest.param("spark", marks=on_spark)]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return Tables(tmp_path_factory.mktemp("tables"))


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def sites(kind, tables, tmp_path_factory):
    with opened(kind, tables.paths, tmp_path_factory.mktemp("cluster"), **READING) as sites:
        yield sites


@pytest.fixture(scope="module")
def model(tables):
    return farflung.fit(tables.paths, alert_rate=0.1, **READING)


def assert_as_embedded(result, tables, **arguments):
    embedded = farflung.top(tables.paths, k=K, **arguments, **READING)
    if result.one_owner:
        assert result.outliers == embedded.outliers
    for one, other in zip(result.outliers, embedded.outliers, strict=True):  # daemons round what they may
        assert (one.site, one.row, one.id) == (other.site, other.row, other.id)
        assert one.weight == pytest.approx(other.weight, rel=1e-9)
        assert one.local_weight == pytest.approx(other.local_weight, rel=0.1)
        assert one.reasons == other.reasons or {each.basis for each in one.reasons} == {"overall"}
    assert result.agreement == embedded.agreement


def slow_unless(quick, cases):
    return [case if case in quick else pytest.param(*case, marks=pytest.mark.slow) for case in cases]


@pytest.mark.parametrize(
    "method, weight",
    slow_unless(
        [("solving-set", "sum"), ("published", "mean"), ("nested-loop", "kth")],
        itertools.product(["solving-set", "published", "nested-loop"], ["sum", "mean", "kth"]),
    ),
)
def test_top_n(sites, tables, method, weight):
    result = farflung.top(sites, 8, K, method=method, weight=weight, **READING)
    oracle.assert_same_top(result, tables.ranking(weight), 8)
    assert_as_embedded(result, tables, n=8, weight=weight)
    leading = {each.id: each.reasons[0].column.lower() for each in result.outliers[:2]}
    assert leading == {"p7": "ward", "p200": "a"}
    assert {role.name: role.role for role in result.agreement.roles}["seq"] == "label"


@pytest.mark.parametrize(
    "method", ["solving-set", pytest.param("published", marks=pytest.mark.slow), "nested-loop"]
)
def test_threshold(sites, tables, method):
    expected = tables.ranking()
    threshold = (expected[39][2] + expected[40][2]) / 2
    result = farflung.top(sites, k=K, threshold=threshold, method=method, **READING)
    oracle.assert_same_top(result, expected, 40)
    assert_as_embedded(result, tables, threshold=threshold)


@pytest.mark.slow
def test_saved_solving_set(sites, tables):
    found, embedded = (
        farflung.top(each, 5, K, solving_set=True, **READING) for each in (sites, tables.paths)
    )
    members = [sorted(map(tuple, each.model.stored.points)) for each in (found, embedded)]
    assert members[0] == members[1] or not found.one_owner  # coarse bounds change the order
    scores = np.concatenate([found.model.score(path) for path in tables.paths])
    places = [sum(list(SIZES.values())[:site]) + row for site, row, _ in tables.ranking()[:5]]
    assert np.flatnonzero(scores > 1).tolist() == sorted(places)


def test_a_round_limit_marks_the_answer_inexact(sites):
    result = farflung.top(sites, 3, K, method="published", max_rounds=1, solving_set=True, **READING)
    assert (result.exact, result.rounds, result.model) == (False, 1, None)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["solving-set", "nested-loop"])
def test_ties_and_duplicates_go_by_site_then_row(kind, tmp_path, method):
    parts = np.split(np.random.default_rng(1).integers(0, 4, (500, 4)).astype(float), [300])
    paths = [tmp_path / "one.csv", tmp_path / "two.csv"]
    for path, part in zip(paths, parts, strict=True):
        np.savetxt(path, part, "%d", ",")
    with opened(kind, paths, tmp_path / "cluster") as sites:
        result = farflung.top(sites, 600, 3, method=method, scale="none")
    oracle.assert_same_top(result, oracle.ranking(parts, 3), 500)
    embedded = farflung.top(paths, 600, 3, scale="none")
    assert [each.weight for each in result.outliers] == [each.weight for each in embedded.outliers]


@pytest.mark.parametrize("method", ["index", "cell"])
def test_methods_for_one_machine(kind, sites, tables, method):
    arguments = {"k": K, "weight": "kth", "threshold": 1.0, "method": method, "ignore": "ward", **READING}
    if kind != "embedded":
        with pytest.raises(farflung.InputError, match="needs all rows on this machine"):
            farflung.top(sites, **arguments)
        return
    expected = oracle.ranking(np.split(tables.points()[:, :3], tables.cuts), K, "kth")
    oracle.assert_same_top(farflung.top(sites, **arguments), expected, sum(each[2] > 1 for each in expected))


@pytest.mark.parametrize(
    "arguments, message", [({"k": 320}, "only 320 rows"), ({"ignore": "wart"}, "no site has that column")]
)
def test_errors(sites, arguments, message):
    with pytest.raises(farflung.InputError, match=message):
        farflung.top(sites, **arguments, **READING)


@pytest.mark.parametrize("combine", ["neighbours", pytest.param("vote", marks=pytest.mark.slow)])
def test_fit(kind, sites, tables, combine):
    found, embedded = (
        farflung.fit(each, seed=3, combine=combine, **READING) for each in (sites, tables.paths)
    )
    scores = found.score(tables.paths[2])
    assert scores[200 - SIZES["north"]] > max(1, np.quantile(scores, 0.9))
    assert found.agreement.rows == embedded.agreement.rows
    assert [each.role for each in found.agreement.roles] == [each.role for each in embedded.agreement.roles]
    if kind != "daemons":  # theirs is a model of a noisy release
        assert found.records() == embedded.records()
        assert found.agreement == embedded.agreement
        assert scores.tolist() == embedded.score(tables.paths[2]).tolist()


def test_score(kind, sites, tables, model, tmp_path):
    result = farflung.score(model, sites, n=5, output=tmp_path / "found", **READING)
    scores = {name: model.score(path) for name, path in zip(SIZES, tables.paths, strict=True)}
    for name, each in result.counts.items():
        flagged = int((scores[name] > 1).sum())
        assert each.rows == SIZES[name]
        assert abs(each.flagged - flagged) <= 3 * each.margin
        assert (each.margin > 0) == (kind == "daemons" and each.rows > 0)
    if kind != "daemons":  # their rows stay with them
        assert result.worst == farflung.score(model, tables.paths, n=5, output=tmp_path / "embedded").worst
        files = sorted((tmp_path / "found").glob("part-*")) or [tmp_path / "found"]
        written = [line for file in files for line in lines_of(file)]
        expected = lines_of(tmp_path / "embedded")
        for line in expected if kind == "spark" else ():
            del line["seq"]  # Spark reads only the model's columns, so its lines have no labels
        assert written == expected
        assert [float(line["score"]) for line in written] == np.concatenate(list(scores.values())).tolist()


def test_score_counts_missing_cells(kind, sites, tables, model):
    found = farflung.score(model, sites, **READING).counts
    for name, cells in zip(SIZES, np.split(tables.numbers[:, 1], tables.cuts), strict=True):
        gaps = int(np.isnan(cells).sum())
        if kind == "daemons":  # told from the noisy profile
            assert abs(found[name].missing.get("b", 0) - gaps) <= 70
        else:
            assert found[name].missing == ({"b": gaps} if gaps else {})


def test_score_names_a_column_that_the_table_lacks(sites):
    model = farflung.fit(np.random.default_rng(0).normal(size=(100, 2)), detectors="kmeans")
    with pytest.raises(farflung.InputError, match=r"lacks columns that are needed: 'c1', 'c2'.*--optional"):
        farflung.score(model, sites, **READING)


def lines_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
