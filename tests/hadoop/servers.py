"""Hadoop's own servers, each in a JVM of its own: a NameNode, a ResourceManager and two of each worker.

The ports are fixed and nothing asks for a password, so they run only in the namespaces that
`make test-hadoop` makes.
"""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from xml.etree import ElementTree

import psutil

from tests.spark_support import SHORT_LIVED_JVM, kill_family

NAME_NODE = "127.0.0.1:8020"
NO_HOME = "/dev/null/home"  # not even root can make it
WORKERS = (1, 2)

_NAME_NODE_PAGE, _MANAGER_PAGE = "127.0.0.1:9870", "127.0.0.1:8088"
_PATIENCE = 240
_EXECUTOR = "org.apache.spark.executor.YarnCoarseGrainedExecutorBackend"
_JAVA = Path(shutil.which("java") or "java").resolve()
_WITHOUT_PRIVILEGES = ["setpriv", "--bounding-set=-all"]  # or root could write to a read-only folder
_CLASSES = {
    "namenode": "hdfs.server.namenode.NameNode",
    "datanode": "hdfs.server.datanode.DataNode",
    "resourcemanager": "yarn.server.resourcemanager.ResourceManager",
    "nodemanager": "yarn.server.nodemanager.NodeManager",
    "dfs": "fs.FsShell",
}
_FOR_CLIENTS = {
    "fs.defaultFS": f"hdfs://{NAME_NODE}",
    "dfs.replication": 2,
    "yarn.resourcemanager.hostname": "127.0.0.1",
}
_FOR_SERVERS = {
    "dfs.namenode.http-address": _NAME_NODE_PAGE,
    "dfs.namenode.fs-limits.min-block-size": 1 << 16,
    "dfs.namenode.redundancy.considerLoad": False,  # or a busy DataNode may get no replica
    "dfs.namenode.redundancy.considerLoadByVolume": False,
    "yarn.scheduler.minimum-allocation-mb": 256,
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
    "yarn.nodemanager.hostname": "127.0.0.1",
    "yarn.nodemanager.resource.memory-mb": 3584,
    "yarn.nodemanager.user-home-dir": NO_HOME,
    "yarn.nodemanager.vmem-check-enabled": False,  # a JVM reserves far more addresses than it uses
    "yarn.nodemanager.disk-health-checker.enable": False,  # which gives up on a disk that is 90% full
}
_LOGGING = """
log4j.rootLogger=INFO,errors
log4j.appender.errors=org.apache.log4j.ConsoleAppender
log4j.appender.errors.target=System.err
log4j.appender.errors.layout=org.apache.log4j.PatternLayout
log4j.appender.errors.layout.ConversionPattern=%d %p %c{1}: %m%n
"""


def write_settings(folder, settings):
    """A folder for HADOOP_CONF_DIR."""
    root = ElementTree.Element("configuration")
    for name, value in (_FOR_CLIENTS | settings).items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = json.dumps(value).strip('"')
    folder.mkdir(parents=True, exist_ok=True)
    for part in ("core", "hdfs", "yarn"):
        ElementTree.ElementTree(root).write(folder / f"{part}-site.xml")
    return folder


class Hadoop:
    def __init__(self, folder, jars):
        up = [name for name, state in psutil.net_if_stats().items() if state.isup]
        assert up == ["lo"] and os.getppid() == 1, "run `make test-hadoop`, which makes the namespaces"
        self.folder, self.processes = folder, {}
        self.settings = write_settings(folder / "client", {})
        self._jars = jars
        self.dfs_command = self._java("dfs", self.settings)

    def start_all(self):
        (self.folder / "log4j.properties").write_text(_LOGGING)
        subprocess.run(self._command("namenode", "-format"), check=True, capture_output=True)
        for name in ("namenode", "resourcemanager"):
            self.start(name)
        for number in WORKERS:
            self.start(f"datanode{number}")
            self.start(f"nodemanager{number}")
        self.wait_until(_all_have_joined)

    def start(self, name):
        environment = {"PATH": os.defpath, "JAVA_HOME": str(_JAVA.parents[1]), "HOME": NO_HOME}
        command = [*_WITHOUT_PRIVILEGES, *self._command(name)]
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command, env=environment, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )

    def kill(self, name):
        if process := self.processes.pop(name, None):
            kill_family(process)

    def close(self):
        for name in list(self.processes):
            self.kill(name)

    def executors(self):
        managers = [psutil.Process(self.processes[f"nodemanager{number}"].pid) for number in WORKERS]
        found = []
        for process in (each for manager in managers for each in manager.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                if _EXECUTOR in process.cmdline():
                    found.append(process)
        return found

    def kill_executor(self):
        """The oldest, which surely holds some of the job."""
        (victim := min(self.executors(), key=psutil.Process.create_time)).kill()
        return victim

    def dfs(self, *arguments):
        """`hdfs dfs`, as the superuser."""
        command, root = [*self.dfs_command, *map(str, arguments)], {"HADOOP_USER_NAME": "root"}
        done = subprocess.run(command, env=os.environ | root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def bytes_read(self, name):
        return _measures(f"127.0.0.1:{_first_port(name) + 2}", "DataNode,name=DataNodeActivity*")["BytesRead"]

    def wait_until(self, condition, pause=0.5):
        deadline = time.monotonic() + _PATIENCE
        while True:
            with suppress(OSError, LookupError):
                if condition():
                    return
            for name, process in self.processes.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-5000:]
            assert time.monotonic() < deadline, f"see the logs in {self.folder}"
            time.sleep(pause)

    def _command(self, name, *arguments):
        role, home = name.rstrip("12"), self.folder / name
        port = _first_port(name)
        own = {
            "hadoop.tmp.dir": str(home),
            "yarn.nodemanager.log-dirs": str(home / "logs"),
            "dfs.datanode.address": f"127.0.0.1:{port}",
            "dfs.datanode.ipc.address": f"127.0.0.1:{port + 1}",
            "dfs.datanode.http.address": f"127.0.0.1:{port + 2}",
            "yarn.nodemanager.address": f"127.0.0.1:{port + 3}",
            "yarn.nodemanager.localizer.address": f"127.0.0.1:{port + 4}",
            "yarn.nodemanager.webapp.address": f"127.0.0.1:{port + 5}",
        }
        return self._java(role, write_settings(home / "settings", _FOR_SERVERS | own), *arguments)

    def _java(self, role, settings, *arguments):
        options = [*SHORT_LIVED_JVM.split(), "-Xmx512m", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
        options += ["-Djdk.lang.Process.launchMechanism=VFORK"]  # YARN runs chmod for each shipped file
        options += [f"-Dlog4j.configuration={(self.folder / 'log4j.properties').as_uri()}"]
        path = f"{settings}:{self._jars}/*"
        return [
            str(_JAVA),
            *options,
            "-cp",
            path,
            f"org.apache.hadoop.{_CLASSES[role]}",
            *map(str, arguments),
        ]


def _first_port(name):
    return 9000 + 10 * int(name[-1] if name[-1].isdigit() else 0)


def _all_have_joined():
    storing = _measures(_NAME_NODE_PAGE, "NameNode,name=FSNamesystemState")["NumLiveDataNodes"]
    running = _measures(_MANAGER_PAGE, "ResourceManager,name=ClusterMetrics")["NumActiveNMs"]
    return storing == running == len(WORKERS)


def _measures(address, bean):
    with build_opener(ProxyHandler({})).open(
        f"http://{address}/jmx?qry=Hadoop:service={bean}", timeout=30
    ) as page:
        return json.load(page)["beans"][0]
