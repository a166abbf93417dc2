"""Settings, from options, then `ECORAD_*` variables, then a TOML file."""

import ipaddress
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from dicom_io.network.peers import AE_TITLE, Peer
from ecorad_node.errors import NodeError
from nomogram import RiskLimits


def _with_port(peer: Peer) -> Peer:
    if peer.port is None:
        raise ValueError(f"{peer} needs a port, as in {peer}:104")
    return peer


Address = Annotated[Peer, BeforeValidator(lambda x: Peer.parse(x) if isinstance(x, str) else x)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Settings(BaseSettings):
    """docs/node.md describes each one."""

    model_config = SettingsConfigDict(env_prefix="ECORAD_", frozen=True, extra="forbid")

    ae_title: str = Field("ECORAD", pattern=f"^{AE_TITLE}$")
    host: str = "127.0.0.1"
    port: Port = 11112
    console_port: Port = 8112
    allowed_peers: tuple[Address, ...] = ()
    send_to: tuple[Annotated[Address, AfterValidator(_with_port)], ...] = ()
    model: Path | None = None
    slide_reference: Path | None = None
    quiet_s: float = Field(3, ge=0, le=3600)
    missing_slices_wait_s: float = Field(600, ge=0, le=7 * 86400)
    job_timeout_s: float = Field(4 * 3600, gt=0, le=7 * 86400)
    report_class: Literal["comprehensive-3d", "enhanced"] = "comprehensive-3d"
    intermediate_risk_from: float = RiskLimits.intermediate
    high_risk_from: float = RiskLimits.high

    @property
    def risk_limits(self) -> RiskLimits:
        return RiskLimits(self.intermediate_risk_from, self.high_risk_from)

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        RiskLimits(self.intermediate_risk_from, self.high_risk_from)
        loopback = self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback
        if not loopback and not self.allowed_peers:
            raise ValueError(f"listening on {self.host} needs a list of allowed_peers")
        return self


def load_settings(config: Path | None = None, **options: Any) -> Settings:
    """Options that are None were not given."""
    source = f"{config}: " if config else ""
    try:
        values = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
        for name in ("model", "slide_reference"):
            if config and isinstance(values.get(name), str):
                values[name] = config.parent / values[name]
        values |= EnvSettingsSource(Settings)()
        return Settings(**values | {key: x for key, x in options.items() if x is not None})
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            cause = "there is no such setting"
        where = f"{first['loc'][0]}: " if first["loc"] else ""
        raise NodeError(f"{source}{where}{cause}.") from error
    except OSError as error:
        raise NodeError(f"{source}{error.strerror}.") from error
    except ValueError as error:
        raise NodeError(f"{source}the settings cannot be read ({error}).") from error
