from pathlib import Path
from typing import Annotated

import typer

import retinakit

Data = Annotated[Path, typer.Option(help="The programme's data folder.", metavar="DIR")]


def serve(
    data: Data,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    dicom_port: Annotated[
        int | None, typer.Option(help="Also receive DICOM, on this port.", min=1, max=65535)
    ] = None,
    dicom_host: Annotated[str | None, typer.Option(help="Default: the same as --host.")] = None,
    certificate: Annotated[Path | None, typer.Option(help="A PEM file, for HTTPS.")] = None,
    key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
    dicom_tls: Annotated[
        bool, typer.Option("--dicom-tls", help="Receive DICOM over TLS, with --certificate.")
    ] = False,
    dicom_ca: Annotated[
        Path | None, typer.Option(help="A PEM file: the authority that signs DICOM peers.")
    ] = None,
) -> None:
    """Run the tele-reading service: clinics upload, the model triages, specialists confirm."""
    retinakit.serve(
        data,
        host=host,
        port=port,
        dicom_port=dicom_port,
        dicom_host=dicom_host,
        certificate=certificate,
        key=key,
        dicom_tls=dicom_tls,
        dicom_ca=dicom_ca,
    )
