"""A stand-in resembles the rows that were published, and `fit` works from releases alone.

The noise cannot be seeded, so each margin here is many times its deviation.
"""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

import farflung
from protocol.messages.columns import TableOptions
from protocol.messages.release import Release
from site_node.privacy.noise import rho_of
from site_node.privacy.release import publish
from site_node.privacy.schema import draft_schema
from site_node.stand_in.release_file import write_release
from site_node.stand_in.rows import stand_in
from site_node.tables.read import read_table


def patients(seed, rows=4_000):
    """Two wards that differ in pulse. Weight follows height, and a fifth of each last column is empty."""
    random = np.random.default_rng(seed)
    acute, height = random.random(rows) < 0.3, random.normal(170, 9, rows)
    diet = random.choice(["plain", "soft", "rare"], rows, p=[0.5, 0.3, 0.2]).astype(object)
    diet[diet == "rare"] = [f"special {each % 400}" for each in range(np.sum(diet == "rare"))]
    return pd.DataFrame(
        {
            "height": height,
            "weight": height - 100 + random.normal(0, 3, rows),
            "pulse": np.rint(random.normal(np.where(acute, 120, 70), 5)),
            "ward": np.where(acute, "acute", "rest"),
            "glucose": np.where(random.random(rows) < 0.2, np.nan, random.normal(5.5, 0.5, rows)),
            "diet": np.where(random.random(rows) < 0.2, None, diet),
        }
    )


def release_of(frame, name="north"):
    table = read_table(frame, TableOptions(), name)
    schema = draft_schema(table, 10)
    return Release(site=name, declared=schema, epsilon=8, batches=(publish(table, schema, rho_of(8)),))


@pytest.fixture(scope="module")
def release():
    return release_of(patients(0))


@pytest.fixture(scope="module")
def drawn(release):
    table = stand_in(release)
    texts = {name: [text.cell(row) for row in range(len(table))] for name, text in table.texts.items()}
    return pd.DataFrame(dict(zip(table.number_names, table.numbers.T, strict=True)) | texts)


def test_levels_and_relations_carry_over(drawn):
    assert drawn.height.mean() == pytest.approx(170, abs=1.5)
    assert drawn.height.std() == pytest.approx(9, rel=0.2)
    assert drawn.height.corr(drawn.weight) == pytest.approx(9 / np.hypot(9, 3), abs=0.06)
    assert (drawn.pulse % 1 == 0).all()


def test_groups_keep_their_categories(drawn):
    assert (drawn.ward == "acute").mean() == pytest.approx(0.3, abs=0.08)
    assert drawn.pulse.groupby(drawn.ward).median()[["acute", "rest"]].tolist() == pytest.approx(
        [120, 70], abs=8
    )
    assert drawn.pulse.between(88, 102).mean() < 0.08  # one Gaussian would put a fifth there


def test_gaps_and_unnamed_values_keep_their_shares(drawn):
    assert drawn[["glucose", "diet"]].isna().mean().tolist() == pytest.approx([0.2, 0.2], abs=0.05)
    assert (~drawn.diet.dropna().isin(["plain", "soft"])).mean() == pytest.approx(0.2, abs=0.08)
    assert not drawn.diet.str.contains("special").any()


def test_noise_alone_puts_no_unnamed_value_in_a_stand_in():
    wards = [stand_in(release_of(patients(seed, 300))).texts["ward"] for seed in range(20)]
    assert sum((each.codes == 2).any() for each in wards) <= 2  # by chance, one in 700


def test_small_later_batches_keep_what_a_large_one_found():
    first = read_table(patients(0).assign(constant=1.0), TableOptions())
    schema = draft_schema(first, 10)
    batches = [publish(first, schema, rho_of(8))]
    for seed in range(1, 31):
        later = read_table(patients(seed, 50).assign(constant=1.0), TableOptions())
        batches.append(publish(later, schema, rho_of(8), earlier=batches))
    numbers = stand_in(Release(site="north", declared=schema, epsilon=8, batches=tuple(batches[1:]))).numbers
    assert np.nanmedian(np.abs(numbers[:, 0] - 100 - numbers[:, 1])) < 2.8  # 2.0 in the real rows


def test_a_release_always_gives_the_same_stand_in_and_two_releases_differ(release):
    np.testing.assert_array_equal(stand_in(release).numbers, stand_in(release).numbers)
    assert not np.array_equal(
        release_of(patients(0)).batches[0].mixture.mean, release.batches[0].mixture.mean
    )


def test_a_release_whose_batches_do_not_fit_its_schema_is_refused(release):
    other = release_of(patients(1, 100).drop(columns="height"))
    with pytest.raises(ValidationError, match="does not fit"):
        Release(site="north", declared=other.declared, epsilon=8, batches=release.batches)


@pytest.mark.parametrize("source", ["epsilon", "files"])
def test_a_private_model_finds_a_broken_relation(source, release, tmp_path):
    if source == "epsilon":
        model = farflung.fit([patients(0), patients(1)], epsilon=8)
    else:
        write_release(tmp_path / "north.release", release)
        write_release(tmp_path / "south.release", release_of(patients(1), "south"))
        model = farflung.fit(sorted(tmp_path.iterdir()))
    fresh = patients(2)
    wrong = fresh[fresh.height > 182].assign(weight=50.0)  # each cell is ordinary by itself
    assert np.mean(model.score(fresh) > 1) < 0.04
    assert np.mean(model.score(wrong) > 1) > 0.95


@pytest.mark.parametrize("epsilon", [0, -1, "8", True, float("inf")])
def test_a_bad_epsilon_is_refused_and_never_means_no_noise(epsilon):
    with pytest.raises(farflung.InputError, match="epsilon"):
        farflung.fit([patients(0, 50)], epsilon=epsilon)
