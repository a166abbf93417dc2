"""The colours of pictures and exports. Most are Okabe and Ito's, which suit colour-blind eyes."""

from pathology.nuclei import Kind
from pathology.tissue import Tissue

Colour = tuple[int, int, int]

ORANGE, SKY, GREEN, YELLOW = (230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66)
BLUE, RED, PINK, GREY = (0, 114, 178), (213, 94, 0), (204, 121, 167), (130, 130, 130)
BLACK, WHITE = (0, 0, 0), (255, 255, 255)

BED_COLOUR, MARGIN_COLOUR = BLACK, (110, 30, 200)
KIND_COLOURS = {
    Kind.TUMOUR: RED,
    Kind.EPITHELIAL: GREEN,
    Kind.IMMUNE: BLUE,
    Kind.STROMAL: YELLOW,
    Kind.DEBRIS: GREY,
}
TISSUE_COLOURS = {
    Tissue.TUMOUR: RED,
    Tissue.STROMA_OR_MUSCLE: YELLOW,
    Tissue.INFLAMMATION: BLUE,
    Tissue.NECROSIS_OR_MUCUS: PINK,
    Tissue.NORMAL_MUCOSA: GREEN,
    Tissue.FAT: SKY,
    Tissue.ARTEFACT: (60, 60, 60),
}
PHENOTYPE_COLOURS = (
    *(GREY, BLUE, YELLOW, GREEN, RED, ORANGE, PINK, SKY),
    *(MARGIN_COLOUR, (120, 70, 20), (150, 220, 120), (20, 30, 90)),
)
