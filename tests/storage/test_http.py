"""Input from a web server on loopback, which can be told to fail."""

import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import gridpeak
from gridpeak.storage import retry
from gridpeak.storage.retry import StorageError
from gridpeak_algorithms.errors import InputError
from lake import open_input, put, read

LARGE = np.random.default_rng(0).random(200_000)  # read in ranges, not at once


class Handler(SimpleHTTPRequestHandler):
    """Serves ranges, and `?page=N` as the file N.parquet. The server's `fault` may intervene."""

    def do_GET(self):
        self.path = re.sub(r"/rows\?page=(\d).*", r"/\1.parquet", self.path)
        file, fault = Path(self.translate_path(self.path)), self.server.fault(self)
        if isinstance(fault, int):
            return self.send_error(fault)
        if not file.is_file():
            return super().do_GET()
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        body = file.read_bytes()[slice(int(span[1]), int(span[2]) + 1) if span else slice(None)]
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if fault == "drop" else body)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(retry, "WAITS", (0,) * 5)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.url, server.fault = f"http://127.0.0.1:{server.server_port}", lambda _: None
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_urls_that_differ_in_their_query_are_different_files(server, tmp_path):
    for page in (1, 2):
        put(tmp_path / f"{page}.parquet", x=[page])
    source = open_input([f"{server.url}/rows?page={page}&token=hunter2" for page in (1, 2, 1)])
    assert read(source)["x"].to_pylist() == [1, 2]
    assert "hunter2" not in str(source.files)
    put(tmp_path / "3.parquet", x=[3])
    assert len(read(open_input([f"{server.url}/rows?page=3"], skip=source.files))) == 1
    assert not open_input([f"{server.url}/rows?page=2&token=renewed"], skip=source.files).parts


def test_a_glob_is_read(server, tmp_path):
    for name in "ab":
        put(tmp_path / f"lake/{name}.parquet", x=[1.0, 2, 9])
    result = gridpeak.run(
        f"{server.url}/lake/*.parquet", tmp_path / "out", quiet=True, report=False
    )
    assert result.summary["n_rows"] == 6


@pytest.mark.parametrize("fault", [503, 429, "drop"])
def test_calls_that_fail_now_and_then_are_repeated(server, tmp_path, fault):
    put(tmp_path / "lake/a.parquet", 50_000, x=LARGE)
    put(tmp_path / "lake/b.parquet", x=[2.0])
    (tmp_path / "c.csv").write_text("x\n3\n")
    turns = {}

    def two_in_five(request):
        path = request.path.rstrip("/")
        turns[path] = turns.get(path, -1) + 1
        return fault if turns[path] % 5 < 2 else None

    server.fault = two_in_five
    source = open_input([f"{server.url}/lake/*.parquet", f"{server.url}/c.csv"])
    assert np.array_equal(read(source)["x"], [*LARGE, 2, 3])


@pytest.mark.parametrize("fault", [503, "drop"])
def test_an_outage_in_the_middle_of_a_file_is_no_fault_of_the_input(server, tmp_path, fault):
    put(tmp_path / "a.parquet", x=LARGE)
    source = open_input([f"{server.url}/a.parquet"])
    server.fault = lambda request: fault if "bytes=4-" in request.headers.get("Range", "") else None
    with pytest.raises(StorageError, match=r"a\.parquet.*run again"):
        read(source)


@pytest.mark.parametrize(("answer", "status"), [(503, 1), (404, 2)])
def test_the_exit_status_tells_an_outage_from_a_missing_file(server, tmp_path, answer, status):
    server.fault = lambda _: answer
    script = "from gridpeak.storage import retry; retry.WAITS = (0,); import gridpeak.__main__"
    command = [sys.executable, "-c", script, "run", f"{server.url}/a.parquet", tmp_path / "out"]
    assert subprocess.run(command, capture_output=True).returncode == status


def test_a_damaged_remote_file_is_a_fault_of_the_input(server, tmp_path):
    (tmp_path / "a.parquet").write_bytes(put(tmp_path / "b", x=LARGE).read_bytes()[:-100])
    with pytest.raises(InputError, match="replace it"):
        open_input([f"{server.url}/a.parquet"])
