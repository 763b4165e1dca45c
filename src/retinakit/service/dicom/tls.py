"""TLS for DICOM associations."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retinakit.errors import RetinakitError


class _ServerContext(ssl.SSLContext):
    """Leaves the handshake to the association's thread, so that a silent peer holds up nobody."""

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        options["do_handshake_on_connect"] = False
        return super().wrap_socket(*arguments, **options)


@dataclass(frozen=True)
class Credentials:
    """PEM files: the service's own certificate and key, and the authority that signs its peers'."""

    certificate: Path | None = None
    key: Path | None = None
    authority: Path | None = None

    def context(self, *, server: bool) -> ssl.SSLContext:
        """Make a context. With an authority, peers on either side must be signed by it."""
        if server and not self.certificate:
            raise RetinakitError("--dicom-tls needs --certificate.")
        context = (
            _ServerContext(ssl.PROTOCOL_TLS_SERVER)
            if server
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        try:
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key)
            if self.authority:
                context.load_verify_locations(self.authority)
                context.verify_mode = ssl.CERT_REQUIRED
            elif not server:
                context.load_default_certs()
        except OSError as error:
            raise RetinakitError(
                f"A certificate or key for DICOM cannot be used: {error}"
            ) from None
        return context
