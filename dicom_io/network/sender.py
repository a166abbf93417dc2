"""Sends one file to another node."""

from pathlib import Path

from dicom_io.network.dimse import DimseArchive
from dicom_io.network.peers import Peer


def send(path: Path, peer: Peer, ae_title: str) -> None:
    """Store a file on `peer`, calling as `ae_title`."""
    DimseArchive(peer, ae_title).store(path)
