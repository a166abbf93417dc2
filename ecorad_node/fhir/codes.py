"""The codes that the node understands. docs/api.md says which versions of mCODE use which."""

from nomogram.anatomy import Site

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
ICD_10 = "http://hl7.org/fhir/sid/icd-10"  # national editions add to this name
# In these two a code is the category as it is written.
LITERAL_SYSTEMS = ("http://cancerstaging.org", "https://www.uicc.org/resources/tnm")

# Each field's observation codes: clinical, pathological, and one that does not say.
_OBSERVABLES = {
    LOINC: {
        "t_stage": ("21905-5", "21899-0", "21911-3"),
        "n_stage": ("21906-3", "21900-6", "21912-1"),
        "m_stage": ("21907-1", "21901-4", "21913-9"),
        "stage": ("21908-9", "21902-2", "21914-7"),
    },
    SNOMED: {
        "t_stage": ("399504009", "384625004", "78873005"),
        "n_stage": ("399534004", "371494008", "277206009"),
        "m_stage": ("399387003", "371497001", "277208005"),
        "stage": ("399537006", "399588009", "399390009"),
    },
}
OBSERVABLES = {
    (system, code): (field, basis)
    for system, fields in _OBSERVABLES.items()
    for field, codes in fields.items()
    for basis, code in zip(("c", "p", ""), codes, strict=True)
}

# SNOMED CT's AJCC values, as far as they occur in the colon and rectum.
_VALUES = """
    cTX 1222604002   pTX 1228950008   ypTX 1228862006
    cT0 1228882005   pT0 1228951007   ypT0 1228863001
    cTis 1228884006  pTis 1228953005  ypTis 1228865008
    cT1 1228889001   pT1 1228957006   ypT1 1228869002
    cT2 1228929004   pT2 1229852009   ypT2 1228910005
    cT3 1228938002   pT3 1229859000   ypT3 1228917008
    cT4 1228944003   pT4 1229864001   ypT4 1228922008
    cT4a 1228945002  pT4a 1229865000  ypT4a 1228923003
    cT4b 1228946001  pT4b 1229866004  ypT4b 1228924009

    cNX 1229966003   pNX 1229945006   ypNX 1229877005
    cN0 1229967007   pN0 1229947003   ypN0 1229878000
    cN1 1229973008   pN1 1229951001   ypN1 1229884002
    cN1a 1229975001  pN1a 1229954009  ypN1a 1229887009
    cN1b 1229976000  pN1b 1229955005  ypN1b 1229889007
    cN1c 1229977009  pN1c 1229956006  ypN1c 1229890003
    cN1mi 1229974002 pN1mi 1229952008 ypN1mi 1229885001
    cN2 1229978004   pN2 1229957002   ypN2 1229892006
    cN2a 1229981009  pN2a 1229959004  ypN2a 1229893001
    cN2b 1229982002  pN2b 1229960009  ypN2b 1229896009
    pN0(i+) 1229949000  pN0(mol+) 1229950000

    cM0 1229901006
    cM1 1229903009   cM1a 1229904003  cM1b 1229907005  cM1c 1229910003
    pM1 1229916009   pM1a 1229917000  pM1b 1229920008  pM1c 1229923005

    0 1222605001     I 1222723001
    II 1222765007    IIA 1222766008   IIB 1222769001   IIC 1222770000
    III 1222801008   IIIA 1222802001  IIIB 1222805004  IIIC 1222806003
    IV 1222837003    IVA 1222838008   IVB 1222841004   IVC 1222842006
""".split()  # noqa: SIM905
VALUES = dict(zip(_VALUES[1::2], _VALUES[::2], strict=True))

SITES = {
    "363406005": Site.COLON,  # malignant tumour of colon
    "93761005": Site.COLON,  # primary malignant neoplasm of colon
    "71854001": Site.COLON,
    "32713005": Site.COLON,  # caecum
    "9040008": Site.COLON,  # ascending
    "48338005": Site.COLON,  # hepatic flexure
    "485005": Site.COLON,  # transverse
    "72592005": Site.COLON,  # splenic flexure
    "32622004": Site.COLON,  # descending
    "60184004": Site.COLON,  # sigmoid
    "363351006": Site.RECTUM,  # malignant tumour of rectum
    "93984006": Site.RECTUM,  # primary malignant neoplasm of rectum
    "254582000": Site.RECTUM,  # adenocarcinoma of rectum
    "363414004": Site.RECTUM,  # malignant tumour of rectosigmoid junction
    "34402009": Site.RECTUM,
    "66754008": Site.ELSEWHERE,  # appendix
}

RESECTIONS = {
    "23968004",  # colectomy
    "43075005",  # partial
    "359571009",  # right
    "26925005",  # transverse
    "82619000",  # left
    "84604002",  # sigmoid
    "26390003",  # total
    "4558008",  # anterior resection of rectum
}
