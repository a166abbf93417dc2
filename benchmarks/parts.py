"""Every part of the benchmarks, in the order in which they run, with the peers that it needs."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import (
    cohort,
    console,
    ct,
    doors,
    ingest,
    node,
    outline,
    peers,
    printout,
    slides,
    survival,
    web,
)
from benchmarks.figures import Figure
from benchmarks.peers import DASK, DCMTK, DICOMWEB, GLMNET, MCLUST, ORTHANC, Peer


@dataclass(frozen=True)
class Part:
    """`measure` takes the folder of test data and an empty one."""

    measure: Callable[[Path, Path], Iterable[Figure]]
    peers: tuple[Peer, ...] = ()


def all_parts(
    pyradiomics: str = sys.executable, histomicstk: str = sys.executable
) -> dict[str, Part]:
    """The arguments are the interpreters that have those peers."""
    return {
        "ct": Part(ct.beside_mclust, (MCLUST,)),
        "pyradiomics": Part(
            partial(ct.beside_pyradiomics, pyradiomics), (peers.pyradiomics(pyradiomics),)
        ),
        "outline": Part(outline.accuracy),
        "doors": Part(doors.usual, (DCMTK,)),
        "tenfold": Part(doors.tenfold, (DCMTK,)),
        "printout": Part(printout.measure),
        "lasso": Part(survival.lasso, (GLMNET,)),
        "research": Part(survival.commands),
        "cohort": Part(cohort.measure, (DASK,)),
        "slides": Part(partial(_slides, histomicstk)),
        "invariance": Part(lambda data, _: slides.invariance(data)),
        "large-slide": Part(slides.size),
        "node": Part(node.measure, (DCMTK,)),
        "console": Part(console.measure),
        "ingest": Part(ingest.beside_orthanc, (DCMTK, ORTHANC)),
        "stow": Part(web.beside_orthanc, (ORTHANC, DICOMWEB)),
        "large-file": Part(ingest.slide, (DCMTK,)),  # last, as it keeps the disk busy for a while
    }


def _slides(python: str, data: Path, scratch: Path) -> Iterator[Figure]:
    """Our own time has a target too, so it is taken even without the peer."""
    if not (is_installed := (peer := peers.histomicstk(python)).is_installed()):
        yield Figure(f"Beside {peer.name}, which is missing ({peer.how})", math.nan, least=10)
    yield from slides.speed(data, scratch, python if is_installed else None)
