"""Opens model files of every released format."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from nomogram.errors import ModelError
from nomogram.model import FORMAT, Model

BUNDLED = Path(__file__).parent / "models" / "default.json"
MOST_BYTES = 256 * 2**20


class _Versioned(BaseModel):
    format: int


class _SignatureOfFormat1(BaseModel):
    model_config = ConfigDict(extra="allow")

    definition: str
    placements: int


class _Format1(BaseModel):
    """It had one signature at most, and one flag of calibration for all its submodels."""

    model_config = ConfigDict(extra="allow")

    calibrated_for_site: bool
    signature: _SignatureOfFormat1 | None
    submodels: list[dict[str, Any]]

    def migrated(self) -> dict[str, Any]:
        old, flag = self.signature, {"calibrated_for_site": self.calibrated_for_site}
        return {
            **(self.model_extra or {}),
            "format": FORMAT,
            "parent": None,
            "fitted_on": [],
            "definitions": {"ecorad": old.definition} if old else {},
            "placements": old.placements if old else 16,
            "signatures": {"ecorad": {**(old.model_extra or {}), "exponential": False}}
            if old
            else {},
            "submodels": sorted(
                (each | flag for each in self.submodels), key=lambda x: len(str(x.get("terms")))
            ),
        }


def load_model(path: Path | None = None) -> Model:
    """Load a model file, or the bundled model."""
    path = path or BUNDLED
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ModelError(f"{path}: it is larger than {MOST_BYTES // 2**20} MiB.")
        content = path.read_bytes()
        found = _Versioned.model_validate_json(content).format
        if found == 1:
            model = Model.model_validate(_Format1.model_validate_json(content).migrated())
        elif found == FORMAT:
            model = Model.model_validate_json(content)
        else:
            raise ModelError(
                f"{path}: it has model format {found}; this version reads 1 to {FORMAT}."
            )
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise ModelError(f"{path}: it is not a model file ({cause}).") from error
    vars(model)["content"] = content  # so that its checksum is the file's, whatever the format
    return model
