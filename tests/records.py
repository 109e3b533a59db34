"""Generated tables of ordinary records."""

import numpy as np
import pandas as pd


def clinic(rows, seed=0):
    random = np.random.default_rng(seed)
    height = random.normal(172, 9, rows)
    return pd.DataFrame(
        {
            "patient": [f"P{row:05}" for row in range(rows)],
            "seen": (np.datetime64("2024-01-01") + random.integers(0, 365, rows)).astype(str),
            "height": height.round(1),
            "weight": (height - 100 + random.normal(0, 1.5, rows)).round(1),
            "pulse": random.normal(72, 8, rows).round(),
            "temperature": random.normal(36.8, 0.3, rows).round(1),
            "ward": random.choice(["cardiology", "surgery", "oncology"], rows),
            "remark": [f"remark {each}" for each in random.permutation(rows)],
        }
    )


def halves(table):
    return [part.reset_index(drop=True) for part in (table[: len(table) // 2], table[len(table) // 2 :])]
