"""The programs that ours is set beside, and how to get each."""

import shutil
import subprocess
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Peer:
    """It is installed if the command `probe` succeeds."""

    name: str
    probe: tuple[str, ...]
    how: str

    def is_installed(self) -> bool:
        found = shutil.which(self.probe[0])
        return bool(found) and not subprocess.run(self.probe, capture_output=True).returncode


def dcmtk(name: str) -> str:
    """pynetdicom installs scripts with the same names."""
    return shutil.which(name, path="/usr/bin:/usr/local/bin") or f"/usr/bin/{name}"


def _in_r(package: str) -> Peer:
    probe = ("Rscript", "-e", f"find.package('{package}')")
    return Peer(f"R's {package}", probe, f"apt install r-cran-{package}")


def _imports(python: str, *modules: str) -> tuple[str, ...]:
    return python, "-c", f"import {', '.join(modules)}"


def pyradiomics(python: str) -> Peer:
    return Peer(
        "pyradiomics",
        _imports(python, "radiomics", "sklearn"),
        "python3.11 -m venv peer"
        " && peer/bin/pip install 'numpy<2' setuptools wheel versioneer scikit-learn SimpleITK"
        " && peer/bin/pip install --no-build-isolation pyradiomics==3.0.1"
        "; then add --pyradiomics peer/bin/python",
    )


def histomicstk(python: str) -> Peer:
    return Peer(
        "HistomicsTK",
        _imports(python, "histomicstk"),
        "python3.11 -m venv histomics && histomics/bin/pip install histomicstk"
        "; then add --histomicstk histomics/bin/python",
    )


MCLUST, GLMNET = _in_r("mclust"), _in_r("glmnet")
DCMTK = Peer("DCMTK", (dcmtk("storescu"), "--version"), "apt install dcmtk")
ORTHANC = Peer("Orthanc", ("/usr/sbin/Orthanc", "--version"), "apt install orthanc")
DICOMWEB = Peer(
    "Orthanc's DICOMweb",
    ("test", "-e", "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"),
    "apt install orthanc-dicomweb",
)
DASK = Peer("Dask", _imports(sys.executable, "distributed"), "pip install 'ecorad-node[cluster]'")
