"""Checks a master before a session starts. Left to itself, Spark waits minutes for one that is down."""

import os
import re
import socket
from contextlib import closing
from functools import partial
from typing import Any

from farflung.backends.spark.failures import CONNECT_SECONDS, plain_failures, promptly
from protocol.errors import InputError, SiteFailed

_MASTER = re.compile(
    r"local(\[(\*|[1-9]\d*)(, *\d+)?\])?|yarn|spark://[^,]+:\d{1,5}(,[^,]+:\d{1,5})*|k8s://.+"
)
_ON_THIS_MACHINE = re.compile(r"local\b.*|spark://(127\.0\.0\.1|localhost):\d+")


def on_this_machine(master: str) -> bool:
    return bool(_ON_THIS_MACHINE.fullmatch(master))


def check_master(master: str) -> None:
    """As far as can be told without a JVM."""
    if not _MASTER.fullmatch(master):
        raise InputError(
            f"--spark takes a master, such as local[*], spark://HOST:7077 or yarn, not {master!r}."
        )
    # A full installation of Spark may name the folder in its spark-env.sh.
    if master == "yarn" and not any(map(os.environ.get, ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_HOME"))):
        raise InputError("--spark yarn needs HADOOP_CONF_DIR, the folder of the cluster's yarn-site.xml.")
    if master.startswith("spark://"):
        promptly(partial(_reach_any, master.removeprefix("spark://").split(",")), f"The master {master}")


def check_yarn(jvm: Any, settings: Any) -> None:
    """Through YARN's own client, which knows about standby managers and Kerberos."""
    yarn = jvm.org.apache.hadoop.yarn
    settings = yarn.conf.YarnConfiguration(settings)
    address = settings.get("yarn.resourcemanager.ha.rm-ids") or settings.get("yarn.resourcemanager.address")
    manager = f"YARN's ResourceManager ({address})"

    def nodes() -> int:
        with plain_failures(manager), closing(yarn.client.api.YarnClient.createYarnClient()) as client:
            client.init(settings)
            client.start()
            return int(client.getYarnClusterMetrics().getNumActiveNodeManagers())

    if not promptly(nodes, manager):
        raise SiteFailed(f"{manager} has no working NodeManager, so no job can run.")


def _reach_any(addresses: list[str]) -> None:
    """A standalone master may have others standing by."""
    problems = []
    for address in addresses:
        host, _, port = address.rpartition(":")
        try:
            return socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        except (socket.gaierror, UnicodeError):
            problems.append(f"no host is named {host}")
        except OSError as error:
            problems.append(f"{address}: {error.strerror or 'no answer'}")
    raise SiteFailed(f"Cannot reach Spark's master ({'; '.join(problems)}). Is it running at that address?")
