"""Run the service."""

import ipaddress
import logging
import os
import re
import secrets
import socket
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

import uvicorn

from retinakit.errors import RetinakitError
from retinakit.reports.screening.wording import lacking
from retinakit.service.access.users import all_users
from retinakit.service.dicom.receiver import start_receiver
from retinakit.service.dicom.tls import Credentials
from retinakit.service.learning.models import active_screener
from retinakit.service.programme import Programme
from retinakit.service.upkeep import start_upkeep
from retinakit.service.web.app import create_app
from retinakit.service.wording import all_phrases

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
    dicom_tls: bool = False,
    dicom_ca: Path | None = None,
) -> None:
    """Serve the programme in the folder `data` until interrupted; it is created if need be.

    `certificate` and `key` are PEM files for HTTPS. DICOM is received only with a `dicom_port`.
    With `dicom_tls` it uses the same certificate. `dicom_ca` is a PEM file of the authority that
    must have signed the certificates of DICOM peers.
    """
    _configure_logging()
    with ExitStack() as stack:
        programme = stack.enter_context(Programme(data))
        setup_code = "" if all_users(programme) else secrets.token_urlsafe(24)
        credentials = Credentials(certificate, key, dicom_ca)
        config = uvicorn.Config(
            create_app(programme, setup_code),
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
            tls = credentials.context(server=True) if dicom_tls else None
            stack.callback(
                start_receiver(programme, dicom_host or host, dicom_port, tls).ae.shutdown
            )
            _LOG.info("Receiving DICOM as %s on port %d", programme.config.ae_title, dicom_port)
        stack.callback(start_upkeep(programme, credentials).shutdown)

        name = f"[{host}]" if ":" in host else host
        address = f"{'https' if certificate else 'http'}://{name}:{listener.getsockname()[1]}"
        _LOG.info("Serving on %s", address)
        _report_on(programme)
        if setup_code:
            link = re.sub(
                r"//(0\.0\.0\.0|\[::\]):", "//localhost:", f"{address}/setup?code={setup_code}"
            )
            print(f"Open this link to set up the administrator. It works once: {link}", flush=True)
        if not (certificate or ipaddress.ip_address(listener.getsockname()[0]).is_loopback):
            _LOG.warning("Traffic is unencrypted unless a proxy adds HTTPS. See --certificate.")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _report_on(programme: Programme) -> None:
    try:
        card = active_screener(programme).card
        _LOG.info("Screening with %s (%s)", card.name, card.fingerprint)
    except RetinakitError as error:  # stopping would leave no page on which to switch models
        _LOG.error("Nothing is screened until you switch to another model: %s", error)
    if undated := programme.words.undated:
        _LOG.warning("wording.toml: %s Until then the defaults apply.", lacking("days", undated))
    if programme.words.service:
        for unknown in programme.words.service.keys() - all_phrases():
            _LOG.warning("wording.toml translates %r, which the service never says.", unknown)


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
