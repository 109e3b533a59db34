"""Trials with natural differences between sites, and the faults that a site can have."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Fault = Callable[[pd.DataFrame, pd.DataFrame, np.random.Generator], tuple[str, ...]]

_UNITS = {"temperature": (1.8, 32), "weight": (2.2046, 0), "height": (1 / 2.54, 0), "glucose": (18, 0)}


def trial_site(rows, random, variety=0.2):
    """Each mean differs between sites by `variety` standard deviations, and spreads and shares in step."""
    z = random.normal(size=(10, rows)) * np.exp(random.normal(0, variety / 2.5, (10, 1)))
    z += random.normal(0, variety, (10, 1))

    def chosen(values, shares):
        return random.choice(values, rows, p=random.dirichlet(np.array(shares) * 2 / variety**2))

    sex = chosen(["female", "male"], [0.5, 0.5])
    age = np.clip(58 + 12 * z[0], 18, 99)
    height = 164 + 12 * (sex == "male") + 7 * z[1]
    systolic = 108 + 0.4 * age + 15 * z[3]
    table = pd.DataFrame(
        {
            "age": age.round(),
            "sex": sex,
            "arm": random.choice(["placebo", "low", "high"], rows),
            "smoker": chosen([0.0, 1.0], [0.75, 0.25]),
            "height": height.round(),
            "weight": (np.exp(3.27 + 0.14 * z[2]) * (height / 100) ** 2).round(1),
            "systolic": systolic.round(),
            "diastolic": (20 + 0.45 * systolic + 7 * z[4]).round(),
            "pulse": (73 + 10 * z[5]).round(),
            "temperature": (36.8 + 0.4 * z[6]).round(1),
            "glucose": np.exp(1.75 + 0.25 * z[7]).round(1),
            "crp": np.exp(1 + 0.9 * z[8]).round(1),
            "pain": np.clip(4 + 2.2 * z[9], 0, 10).round(),
        }
    )
    for name in ("weight", "glucose", "crp", "pain"):
        table.loc[random.random(rows) < random.uniform(0, variety / 2), name] = np.nan
    return table


class Unsuited(Exception):
    """The table has no column in which this fault could occur."""


def _one_of(choices, random):
    if not len(choices):
        raise Unsuited
    return choices[random.integers(len(choices))]


def _measurements(study):
    numbers = study.select_dtypes("number")
    return [
        name
        for name, cells in numbers.items()
        if cells.nunique() > 15
        and cells.value_counts(normalize=True).iloc[0] < 0.2
        and cells.count() > 0.7 * len(cells)
    ]


def _related(study):
    strengths = study[_measurements(study)].corr().abs().stack()
    return [(one, other) for (one, other), strength in strengths.items() if one != other and strength > 0.5]


# Each changes `site` in place, and returns the columns that a finding may name. `study` has all sites' rows.


def unit(site, study, random):
    name = _one_of(_measurements(study), random)
    name = _one_of([each for each in _UNITS if each in site] + [name], random)
    factor, offset = _UNITS.get(name) or (random.choice([0.01, 0.1, 10, 1000]), 0)
    site[name] = (site[name] * factor + offset).round(1 if name in _UNITS else 6)
    return (name,)


def level(site, study, random):
    name = _one_of(_measurements(study), random)
    site[name] = _as_recorded(site[name] + random.choice([-1.25, 1.25]) * study[name].std(), study[name])
    return (name,)


def spread(site, study, random):
    name = _one_of(_measurements(study), random)
    middle = site[name].median()
    site[name] = _as_recorded(middle + (site[name] - middle) * random.choice([0.4, 2.5]), study[name])
    return (name,)


def constant(site, study, random):
    name = _one_of(_measurements(study), random)
    site[name] = random.choice([0, study[name].mode()[0]])
    return (name,)


def filler(site, study, random):
    name = _one_of(_measurements(study), random)
    site.loc[random.random(len(site)) < 0.25, name] = random.choice([0, 999, -99])
    return (name,)


def missing(site, study, random):
    name = _one_of([name for name in study if study[name].count() > 0.7 * len(study)], random)
    site.loc[random.random(len(site)) < 0.4, name] = np.nan
    return (name,)


def rounding(site, study, random):
    """To the step that people would choose: the power of ten, or half of one, just under the spread."""
    name = _one_of(_measurements(study), random)
    step = 10 ** np.floor(np.log10(2 * study[name].std()))
    step = step / 2 if step > study[name].std() else step
    if (np.abs(study[name] / step - (study[name] / step).round()) < 1e-6).mean() > 0.4:
        raise Unsuited
    site[name] = ((site[name] / step).round() * step).round(6)
    return (name,)


def codes(site, study, random):
    few = [name for name in study if 2 <= study[name].nunique() <= 4 and site[name].nunique() > 1]
    name = _one_of(few, random)
    site[name] = site[name] + 1 if study[name].dtype.kind == "f" else site[name].str[:1] + "x"
    return (name,)


def swap(site, study, random):
    names, middles, spreads = (
        _measurements(study),
        study.median(numeric_only=True),
        study.std(numeric_only=True),
    )
    pairs = [(a, b) for a in names for b in names if middles[a] - middles[b] > (spreads[a] + spreads[b]) / 2]
    one, other = _one_of(pairs, random)
    site[one], site[other] = site[other].copy(), site[one].copy()
    return one, other


def relation(site, study, random):
    """One column is out of step with its rows, as after sorting it alone."""
    name, _ = _one_of(pairs := _related(study), random)
    site[name] = random.permutation(site[name].to_numpy())
    return name, *(other for one, other in pairs if one == name)


def _as_recorded(cells, like):
    """With as many decimals as the column has, so that only the fault itself gives it away."""
    places = next(
        (places for places in range(6) if np.allclose(like.dropna(), like.dropna().round(places), 0, 1e-9)), 6
    )
    return cells.round(places)


FAULTS: dict[str, Fault] = {
    each.__name__: each
    for each in (unit, level, spread, constant, filler, missing, rounding, codes, swap, relation)
}
