from gridpeak.execution import tls


def test_a_broken_pipe_in_a_read_only_means_that_there_is_nothing_to_read(monkeypatch):
    def stale(stream, buffer):
        raise BrokenPipeError

    tls.ignore_stale_errors()
    monkeypatch.setattr(tls, "_read", stale)
    assert tls.SSLIOStream.read_from_fd(None, bytearray(8)) is None
