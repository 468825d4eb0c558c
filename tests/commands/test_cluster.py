import json
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from textsod.commands import main


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system: loopback alone.
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100e6, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    yield cluster
    cluster.shutdown()


def test_two_nodes_write_what_one_process_does_though_a_worker_dies(
    cluster, coffee, pipeline, tmp_path, request
):
    pipeline.segment(coffee, "cup")
    (photos := tmp_path / "in").mkdir()
    for number in range(8):
        coffee.rotate(number).save(photos / f"{number}.jpg")
    command = [sys.executable, "-m", "textsod", "cut", "in", "-t", "cup", "-o"]
    # A worker has one thread, and sums round differently with another number.
    subprocess.run(
        [*command, "alone"], cwd=tmp_path, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )

    run = subprocess.Popen([*command, "ray", "--ray", cluster.address], cwd=tmp_path)
    request.addfinalizer(run.kill)
    deadline = time.monotonic() + 120
    while not any((tmp_path / "ray").glob("*.png")):
        assert run.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
    workers = [p for p in psutil.Process().children(True) if "_Actor" in " ".join(p.cmdline())]
    max(workers, key=lambda worker: worker.memory_info().rss).send_signal(signal.SIGKILL)
    assert run.wait(120) == 0

    alone, shared = (
        {p.name: p.read_bytes() for p in (tmp_path / n).glob("*.png")} for n in ("alone", "ray")
    )
    assert len(alone) == 8 and shared == alone
    rows = [json.loads(line) for line in (tmp_path / "ray/textsod.jsonl").read_text().splitlines()]
    assert [row["status"] for row in rows] == ["found"] * 8


def test_an_address_with_no_cluster_is_refused_at_once(examples, tmp_path, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert main(["cut", str(examples), "-o", str(tmp_path), "--ray", address]) == 2
    assert "no Ray cluster" in capsys.readouterr().err
