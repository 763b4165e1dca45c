"""Run the service."""

import ipaddress
import logging
import os
import socket
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

import uvicorn

from retinakit.errors import RetinakitError
from retinakit.service.access.users import all_users
from retinakit.service.dicom.receiver import start_receiver
from retinakit.service.learning.models import active_screener
from retinakit.service.programme import Programme
from retinakit.service.upkeep import start_upkeep
from retinakit.service.web.app import create_app

_LOG = logging.getLogger(__name__)


def serve(
    data: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    dicom_port: int | None = None,
    dicom_host: str | None = None,
    certificate: Path | None = None,
    key: Path | None = None,
) -> None:
    """Serve the programme in the folder `data` until interrupted; it is created if need be.

    `certificate` and `key` are PEM files for HTTPS. DICOM is received only with a `dicom_port`.
    """
    _configure_logging()
    with ExitStack() as stack:
        programme = stack.enter_context(Programme(data))
        card = active_screener(programme).card  # a broken model stops us now, not at an upload
        config = uvicorn.Config(
            create_app(programme),
            ssl_certfile=certificate,
            ssl_keyfile=key,
            log_config=None,
            access_log=False,  # a careless client could put a name in a URL; see the audit trail
            server_header=False,
            timeout_graceful_shutdown=20,
        )
        try:
            config.load()
        except OSError as error:
            raise RetinakitError(f"The certificate or its key cannot be used: {error}") from None
        listener = stack.enter_context(_listen(host, port))
        if dicom_port is not None:
            stack.callback(start_receiver(programme, dicom_host or host, dicom_port).ae.shutdown)
            _LOG.info("Receiving DICOM as %s on port %d", programme.config.ae_title, dicom_port)
        stack.callback(start_upkeep(programme).shutdown)

        scheme, name = "https" if certificate else "http", f"[{host}]" if ":" in host else host
        _LOG.info("Serving on %s://%s:%d", scheme, name, listener.getsockname()[1])
        _LOG.info("Screening with %s (%s)", card.name, card.fingerprint)
        if not all_users(programme):
            _LOG.info("Next: retinakit admin user NAME --role administrator --data %s", data)
        if not (certificate or ipaddress.ip_address(listener.getsockname()[0]).is_loopback):
            _LOG.warning("Traffic is unencrypted unless a proxy adds HTTPS. See --certificate.")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise RetinakitError(f"Cannot listen on {host}:{port}: {error}") from None
    # Inherited by connections; without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("retinakit").setLevel(logging.INFO)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns when a job outlasts a tick
    # These quote the tags and form fields that they find fault with.
    for library in ("pydicom", "pynetdicom", "python_multipart"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module=r"(pydicom|pynetdicom|PIL)\b")
