"""The demo's cluster: made-up vital signs from six clinics, with a wrong unit and a few faulty rows."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from farflung.admin.publishing import renew
from farflung.admin.setup import SiteTerms, init_cluster
from farflung.api.score_result import ScoreResult
from protocol.messages.columns import TableOptions
from site_node.output.whole_files import replacing
from site_node.settings import SITE_FILE, read_site

SITES = ("north", "south", "east", "west", "harbour", "upland")
ID = "patient_id"
WRONG_SITE = "west"  # records its temperatures in Fahrenheit
WARDS = ("medical", "surgical", "cardiac")

_ROWS = 5_000
_ALLOW_ROWS = 500
_MEASURES = ("age", "height_cm", "weight_kg", "systolic", "diastolic", "pulse", "temperature_c")
_DECIMALS = (0, 0, 1, 0, 0, 0, 1)
# Each fault is the cells that it changes. Some are slips of entry; in others only the combination is odd.
_FAULTS: tuple[dict[str, float], ...] = (
    {"weight_kg": 198.4, "height_cm": 168},
    {"height_cm": 71},
    {"systolic": 74, "diastolic": 121},
    {"temperature_c": 41.6, "pulse": 52},
    {"pulse": 188},
    {"systolic": 196, "diastolic": 48},
    {"temperature_c": 32.9},
    {"height_cm": 203, "weight_kg": 41.5},
    {"age": 176},
    {"systolic": 262, "diastolic": 151},
)


def make_sample(folder: Path, **addresses: Any) -> tuple[Path, set[str]]:
    """Write the tables and a cluster for them. Returns cluster.toml and the ids of the planted rows."""
    files, planted = _write_tables(folder)
    offer = SiteTerms(allow_rows=_ALLOW_ROWS, options=TableOptions(id=ID))
    return init_cluster(folder, files, offer, **addresses), planted


def mend_unit(cluster: Path) -> None:
    """As that site's operator would: convert the column, and publish afresh."""
    path = cluster.parent / WRONG_SITE / f"{WRONG_SITE}.csv"
    with path.open(newline="", encoding="utf-8") as file:
        header, *lines = csv.reader(file)
    with replacing(path) as file:
        mended = ([*line[:-1], f"{(float(line[-1]) - 32) / 1.8:.1f}"] for line in lines)
        csv.writer(file).writerows([header, *mended])
    renew(read_site(path.with_name(SITE_FILE)))


def flagged_at_sites(cluster: Path, scored: ScoreResult) -> set[str]:
    """The ids on the sites' worklists. Only a demo can do this, since it plays every operator."""
    ids: set[str] = set()
    for site, counts in scored.counts.items():
        worklist = read_site(cluster.parent / site / SITE_FILE).worklists / str(counts.worklist)
        with worklist.open(newline="", encoding="utf-8") as file:
            ids.update(line["id"] for line in csv.DictReader(file))
    return ids


def _write_tables(folder: Path) -> tuple[list[Path], set[str]]:
    """One CSV file a site, each in a folder of the site's name, and the ids of the planted rows."""
    random = np.random.default_rng(0)
    files, planted = [], set()
    for place, site in enumerate(SITES):
        values, wards = _patients(random, mean_age=44 + 4 * place)
        ids = [f"{site[0].upper()}-{number:05}" for number in range(1, _ROWS + 1)]
        faults = _FAULTS[place :: len(SITES)]
        for row, fault in zip(random.choice(_ROWS, len(faults), replace=False), faults, strict=True):
            values[row, [_MEASURES.index(name) for name in fault]] = list(fault.values())
            planted.add(ids[row])
        if site == WRONG_SITE:
            values[:, -1] = values[:, -1] * 1.8 + 32
        files.append(folder / site / f"{site}.csv")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        with files[-1].open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow([ID, "ward", *_MEASURES])
            for patient, ward, cells in zip(ids, wards, values.tolist(), strict=True):
                writer.writerow([patient, WARDS[ward], *map("{:.{}f}".format, cells, _DECIMALS)])
    return files, planted


def _patients(random: np.random.Generator, mean_age: float) -> tuple[np.ndarray, list[int]]:
    noise = random.normal(size=(len(_MEASURES), _ROWS))
    wards = random.choice(len(WARDS), _ROWS, p=random.dirichlet([8] * len(WARDS)))
    age = np.clip(mean_age + 14 * noise[0], 18, 99)
    height = 170 + 9 * noise[1]
    weight = np.exp(3.25 + 0.11 * noise[2]) * (height / 100) ** 2
    systolic = 100 + 0.45 * age + 9 * (wards == WARDS.index("cardiac")) + 11 * noise[3]
    diastolic = 12 + 0.53 * systolic + 5 * noise[4]
    temperature = 36.8 + 0.35 * noise[6]
    pulse = 74 + 9 * noise[5] + 8 * (temperature - 36.8)
    return np.column_stack([age, height, weight, systolic, diastolic, pulse, temperature]), wards.tolist()
