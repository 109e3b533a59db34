import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import farflung
from farflung import FederatedDetector, SolvingSetDetector

ROWS = np.random.default_rng(0).standard_t(5, (900, 4))


@parametrize_with_checks([SolvingSetDetector(), FederatedDetector()])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_the_solving_set_flags_the_top_n_in_a_pipeline():
    flags = make_pipeline(StandardScaler(), SolvingSetDetector(n=7, k=5)).fit_predict(ROWS)
    assert set(np.flatnonzero(flags == -1)) == {each.row for each in farflung.top(ROWS, n=7, k=5).outliers}


def test_a_threshold_takes_the_place_of_n():
    # The four values weigh 4, 3, 5 and 16.
    detector = SolvingSetDetector(k=2, threshold=4.5, scale="none")
    assert detector.fit_predict([[0], [1], [3], [10]]).tolist() == [1, 1, -1, -1]


def test_each_rows_site_passes_through_a_pipeline():
    sites = np.tile(["south", "north", "north"], 300)
    pipeline = make_pipeline(StandardScaler(), FederatedDetector(random_state=5))
    pipeline.fit(ROWS, federateddetector__sites=sites)
    scaled = pipeline[0].transform(ROWS)
    model = farflung.fit({name: scaled[sites == name] for name in ("south", "north")}, seed=5)
    assert np.array_equal(pipeline.score_samples(ROWS), -model.score(scaled))
    assert np.array_equal(pipeline.predict(ROWS) == -1, model.score(scaled) > 1)
    with pytest.raises(ValueError, match="one site for each"):
        FederatedDetector().fit(ROWS, sites=["north"])


@pytest.mark.parametrize("detector", [SolvingSetDetector(), FederatedDetector()])
def test_a_used_estimator_can_go_to_another_process(detector):
    scores = detector.fit(ROWS).score_samples(ROWS)
    assert np.array_equal(pickle.loads(pickle.dumps(detector)).score_samples(ROWS), scores)


@pytest.mark.parametrize("detector", [SolvingSetDetector(), FederatedDetector()])
def test_a_frame_s_names_reach_the_model(detector):
    frame = pd.DataFrame(ROWS, columns=["d", "c", "b", "a"])
    scores = detector.fit(frame).score_samples(frame)
    assert (-detector.model_.score(frame[["a", "b", "c", "d"]])).tolist() == scores.tolist()
    twins = detector.fit(frame.set_axis(["red", "Red", "b", "a"], axis=1)).model_
    assert {"red", "Red (2)"} <= {each.name for each in twins.stored.space.columns}
    alike = frame.set_axis(["dark red", "dark  red", "b", "a"], axis=1)
    assert (
        detector.fit(alike).score_samples(alike).tolist() == detector.fit(ROWS).score_samples(ROWS).tolist()
    )


def test_reasons_use_a_frame_s_names():
    frame = pd.DataFrame(ROWS, columns=["d", "c", "b", "a"]).copy()
    frame.loc[5, "b"] = 99
    assert SolvingSetDetector().fit(frame).outliers_[0].reasons[0].column == "b"
