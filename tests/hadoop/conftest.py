"""One cluster for all these tests, holding the tables that docs/spark.md names."""

import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from farflung.backends.spark.reading import WHOLE_BYTES
from tests.hadoop.servers import Hadoop
from tests.spark_support import SHORT_LIVED_JVM

BUILT = Path(__file__).parents[2] / ".venv/hadoop"  # by `make test-hadoop`
BLOCK_BYTES = 1 << 22
ROWS = 3000


@pytest.fixture(scope="session")
def rows():
    """By site. West measures its first column in another unit."""
    north, south, west = np.random.default_rng(0).normal(36.8, 0.4, size=(3, ROWS, 6))
    west[:, 0] = west[:, 0] * 1.8 + 32
    return {"north": north, "south": south, "west": west}


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("hadoop")
    cluster = Hadoop(folder, BUILT / "jars")
    try:
        cluster.start_all()
        _write_tables(folder / "data", rows)
        cluster.dfs("-D", f"dfs.blocksize={BLOCK_BYTES}", "-put", folder / "data", "/data")
        cluster.dfs("-put", folder / "data/west/0.csv", "/private.csv")
        cluster.dfs("-chmod", "600", "/private.csv")
        cluster.dfs("-mkdir", "-p", "/apps", "/user/ana")
        cluster.dfs("-chown", "ana", "/apps", "/user/ana")
        with pytest.MonkeyPatch.context() as patch:
            for name, value in _as_ana(cluster).items():
                patch.setenv(name, value)
            yield cluster
    finally:
        cluster.close()
        for bulky in [*folder.glob("*/nm-local-dir"), *folder.glob("*/dfs")]:  # some gigabytes; the logs stay
            shutil.rmtree(bulky, ignore_errors=True)


def _write_tables(folder, rows):
    """Long notes make few rows into files that are large enough to be split."""
    frames = {site: pd.DataFrame(each, columns=list("abcdef")) for site, each in rows.items()}
    random = np.random.default_rng(1)
    notes = [random.bytes(6000).hex() for _ in range(ROWS)]
    (folder / "west").mkdir(parents=True)
    frames["north"].assign(notes=notes).to_csv(folder / "north.csv", index=False)
    frames["south"].assign(notes=notes).to_parquet(
        folder / "south.parquet", row_group_size=300, compression=None
    )
    frames["west"][:1000].to_csv(folder / "west/0.csv", index=False)
    frames["west"][1000:].to_parquet(folder / "west/1.parquet", index=False)
    assert all(each.stat().st_size > WHOLE_BYTES > 4 * BLOCK_BYTES for each in folder.glob("*.*"))


def _as_ana(cluster):
    """The variables of a user who is not HDFS's superuser. Her `hdfs` runs what Hadoop's script would."""
    own = cluster.folder / "ana"
    own.mkdir()
    (own / "hdfs").write_text(f'#!/bin/sh\nshift\nexec {shlex.join(cluster.dfs_command)} "$@"\n')
    (own / "hdfs").chmod(0o755)
    roles = ("driver", "executor", "yarn.am")
    (own / "spark-defaults.conf").write_text(
        "".join(f"spark.{role}.extraJavaOptions {SHORT_LIVED_JVM}\n" for role in roles)
    )
    return {
        "HADOOP_CONF_DIR": str(cluster.settings),
        "HADOOP_USER_NAME": "ana",
        "SPARK_CONF_DIR": str(own),
        "PATH": f"{own}{os.pathsep}{os.environ['PATH']}",
    }
