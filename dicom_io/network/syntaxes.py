"""The SOP classes and transfer syntaxes that we accept and propose."""

from functools import lru_cache

from pydicom import uid
from pynetdicom import AllStoragePresentationContexts, build_context
from pynetdicom.presentation import PresentationContext

from dicom_io.instances import ROLES, Role
from dicom_io.pixels import PLUGINS, SOMETIMES_LOSSY

VERIFICATION = uid.UID("1.2.840.10008.1.1")
COMMITMENT = uid.UID("1.2.840.10008.1.20.1")
COMMITMENT_INSTANCE = uid.UID("1.2.840.10008.1.20.1.1")
FIND = uid.UID("1.2.840.10008.5.1.4.1.2.2.1")
MOVE = uid.UID("1.2.840.10008.5.1.4.1.2.2.2")
GET = uid.UID("1.2.840.10008.5.1.4.1.2.2.3")

PLAIN = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
LOSSLESS = [
    *PLAIN,
    *(syntax for syntax in PLUGINS if syntax not in SOMETIMES_LOSSY),
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
]
LOSSY = [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *SOMETIMES_LOSSY]
ACCEPTED = dict.fromkeys(LOSSLESS + LOSSY + uid.AllTransferSyntaxes)

# Every class is accepted, or one dose report in a routed study would jam the sender's queue.
STORAGE = frozenset({str(cx.abstract_syntax) for cx in AllStoragePresentationContexts} | set(ROLES))
STORAGE_ROOT = (
    "1.2.840.10008.5.1.4.1.1."  # also of retired classes, and those newer than pynetdicom
)
# What else a retrieved series may hold. C-GET must name each class, in 128 contexts in all.
COMPANIONS = (
    uid.SecondaryCaptureImageStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.KeyObjectSelectionDocumentStorage,
    uid.XRayRadiationDoseSRStorage,
    uid.EncapsulatedPDFStorage,
)


def is_storage(sop_class: uid.UID) -> bool:
    """A maker's private class is taken for one, since scanners put such objects in studies."""
    return sop_class in STORAGE or sop_class.is_private or sop_class.startswith(STORAGE_ROOT)


@lru_cache(maxsize=512)  # a sender proposes the same each time, and pynetdicom checks every UID
def supported(sop_class: uid.UID, offered: frozenset[uid.UID]) -> PresentationContext:
    """Best first, so that no sender is made to degrade a CT, or to inflate gigabytes of slide."""
    order = [syntax for syntax in ACCEPTED if syntax in offered]
    if ROLES.get(sop_class) is Role.SLIDE:
        order.sort(key=lambda syntax: not syntax.is_compressed)
    return build_context(sop_class, [*order] or [*PLAIN])
