import os
import signal
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from harness.api import generate
from harness.bare_hosts import SlurmAllocation, SshHosts
from harness.cluster import Client, Cluster
from harness.files import try_to_remove
from harness.hosts import Network
from harness.processes import wait_until


def pytest_configure():
    # Under nohup, the programs would inherit an ignored SIGHUP. A handler is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") or "network" in item.fixturenames:
        if os.geteuid() != 0:
            pytest.skip("needs root, for network namespaces or to switch user")


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("COORD_FORBID_SKIPS"):
        print(f"\n{len(skipped)} tests were skipped, and none may be")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("api"))


@pytest.fixture
def tmp():
    """Unlike tmp_path, other users can pass through it."""
    path = Path(tempfile.mkdtemp(prefix="coord-e2e-"))
    path.chmod(0o755)
    yield path
    # The executors of jobs that have just been killed may still be tidying up in there.
    wait_until(lambda: try_to_remove(path), f"{path} is gone")


@pytest.fixture
def pids(tmp):
    """A directory in which processes under test leave their ids."""
    (tmp / "pids").mkdir()
    return tmp / "pids"


@pytest.fixture(scope="module")
def browser():
    from harness.browser import Browser  # Only the suites that use it install Selenium.

    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def local(tmp):
    client = Client(tmp)
    yield client
    client.close()


@pytest.fixture
def empty_cluster(tmp):
    with Cluster(tmp) as cluster:
        yield cluster


@pytest.fixture
def cluster(empty_cluster):
    return empty_cluster.add("n1 n2")


@pytest.fixture(params=["local", "cluster"])
def either(request):
    """For what must be the same with and without a cluster."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def network(tmp):
    """It names `tmp` so that its processes are gone before that is removed."""
    with Network(4) as hosts:
        yield hosts


@pytest.fixture
def four_hosts(network, tmp):
    with Cluster(tmp, host=network.head) as cluster:
        yield cluster.add_hosts(network.hosts)


@pytest.fixture
def over_ssh(network, tmp):
    with closing(SshHosts(network, tmp)) as hosts:
        yield hosts


@pytest.fixture
def in_slurm(network, tmp):
    with closing(SlurmAllocation(network, tmp)) as hosts:
        yield hosts


@pytest.fixture(params=["over_ssh", "in_slurm"])
def bare_hosts(request, network):
    """For what must be the same through ssh and srun."""
    return request.getfixturevalue(request.param)
