"""The cluster that starts by itself: one worker with many threads, in this process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dask
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security

from .host import scratch

_LOOPBACK = "127.0.0.1"

# Nobody watches this cluster and it has one worker, so it measures, serves and balances nothing.
_BARE = {
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1h",
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.contact-address": None,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.http.routes": [],
    "distributed.worker.lifetime.duration": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.use-file-locking": False,
}


@contextmanager
def local_client(threads: int | None) -> Iterator[Client]:
    """A client of a new cluster, which listens on loopback and admits only its own key.

    Plain TCP would let in every user of the machine, and `inproc://` probes an outside address.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        with dask.config.set(_BARE | {"temporary-directory": folder}):
            cluster = LocalCluster(
                n_workers=1,
                threads_per_worker=threads or CPU_COUNT,
                processes=False,
                protocol="tls://",
                host=_LOOPBACK,
                security=_security(Path(folder)),
                dashboard_address=f"{_LOOPBACK}:0",  # The HTTP servers start even with no routes.
                scheduler_kwargs={"dashboard": False, "extensions": {}},
                scheduler_sync_interval="1h",
                silence_logs=False,
                extensions={},
                memory_limit=0,  # The caller's own arrays would count, and pause it for ever.
            )
            stack.enter_context(cluster)
            client = Client(cluster, set_as_default=False, direct_to_workers=True)
        yield stack.enter_context(client)


def _security(folder: Path) -> Security:
    """As `Security.temporary`, but with a key that takes no search for primes."""
    path = folder / "cluster.pem"
    path.write_bytes(_key_and_certificate())
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{kind}": str(path) for role in roles for kind in ("cert", "key")}
    return Security(require_encryption=True, tls_ca_file=str(path), **files)


def _key_and_certificate() -> bytes:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "gridpeak")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=365),
    ).sign(key, SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return secret + certificate.public_bytes(Encoding.PEM)
