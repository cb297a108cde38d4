"""These run on the accelerators if there are any, and on several CPU devices otherwise."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("on_devices.py")


def started(*arguments, **variables):
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | variables
    return subprocess.Popen([sys.executable, SCRIPT, *arguments], env=environment, stderr=subprocess.PIPE, text=True)


def assert_succeed(*processes):
    try:
        for process in processes:
            errors = process.communicate(timeout=900)[1]
            assert process.returncode == 0, errors
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize("checks", ["eager_calls portable_solver x64", "traced_calls shard_map_of_the_caller"])
def test_devices_give_the_answers_of_one(checks):
    assert_succeed(started(*checks.split(), JAX_NUM_CPU_DEVICES="3"))


def test_two_processes_share_the_draws(tmp_path):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    variables = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "no_proxy": "127.0.0.1"}
    assert_succeed(*(started("host", address, rank, tmp_path, **variables) for rank in "01"))
