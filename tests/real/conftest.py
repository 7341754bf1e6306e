import socket

import pytest


@pytest.fixture(scope="session", autouse=True)
def cut_off_from_the_network():
    """SLURM and Spark listen on every interface, so there must be none but loopback."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("run these tests with .ci/real, which gives them a network of their own")
