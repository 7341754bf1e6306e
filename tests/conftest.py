import re
import subprocess
import sys
from pathlib import Path

import pytest

from clusters import until


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets, which are not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """Storage options for a server on loopback, with the public bucket `lake`.

    It has a process of its own, since deltalake may hold the GIL while it waits for an answer.
    """
    from gridpeak.storage.location import Location
    from lake import KEY, SECRET

    log = tmp_path_factory.mktemp("s3") / "log"
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", "0"]
    with pytest.MonkeyPatch.context() as patch, log.open("w") as stream:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        server = subprocess.Popen(command, stdout=stream, stderr=stream)
        try:
            endpoint = until(lambda: re.search(r"(http://127.0.0.1:\d+)\s", log.read_text()))[1]
            options = {"key": KEY, "secret": SECRET, "endpoint_url": endpoint}
            Location.of("s3://lake", options).fs.mkdir("lake")
            yield options
        finally:
            server.kill()
            server.wait()
