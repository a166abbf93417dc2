"""Settings, from options, then `ECORAD_*` variables, then a TOML file."""

import ipaddress
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    IPvAnyAddress,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from dicom_io.network.peers import AE_TITLE, Peer
from ecorad_node.errors import NodeError
from ecorad_node.settings.peers import Address, Output, Remote, Tls, is_loopback, with_port
from ecorad_node.settings.routing import Rule, SendTo
from nomogram import RiskLimits

DAY_S = 86400


def _host(host: str) -> str:
    return host if host == "localhost" else str(ipaddress.ip_address(host))


def _database(url: str) -> str:
    parts = urlsplit(url)
    if parts.password or "password" in parse_qs(parts.query):
        raise ValueError("leave the password out, and set PGPASSFILE or PGPASSWORD")
    if parts.scheme != "postgresql":
        raise ValueError("it must be a URL such as postgresql://ecorad@localhost/ecorad")
    return url


Host = Annotated[str, AfterValidator(_host)]
Port = Annotated[int, Field(ge=1, le=65535)]
Days = Annotated[float, Field(gt=0)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,31}$")]
Paper = Literal["A4", "Letter"]
Route = frozenset[tuple[str, Output]]


class Settings(BaseSettings):
    """The manual's reference is made from these descriptions."""

    model_config = SettingsConfigDict(
        env_prefix="ECORAD_", frozen=True, extra="forbid", ser_json_inf_nan="strings"
    )

    ae_title: str = Field(
        "ECORAD", pattern=f"^{AE_TITLE}$", description="The title that callers must ask for."
    )
    host: Host = Field(
        "127.0.0.1", description="Where DICOM listens. Any but loopback needs `allowed_peers`."
    )
    port: Port = Field(11112, description="For DICOM.")
    allowed_peers: tuple[Address, ...] = Field(
        (),
        description="Who may call, as `AET@HOST`: both must match. With none, any title may. "
        "Archives that are asked to move or commit are added.",
    )
    console_host: Host = Field(
        "127.0.0.1", description="Where HTTP listens. Any but loopback needs `console_tls`."
    )
    console_port: Port = Field(8112, description="For the console, and all other HTTP.")
    tls: Tls = Field(Tls(), description="The files for TLS.")
    dicom_tls: bool = Field(
        False, description="DICOM listens with TLS, and callers must show a certificate."
    )
    console_tls: bool = Field(False, description="HTTP listens with TLS.")
    watch: Path | None = Field(
        None, description="A folder that DICOM files are taken from. Each is deleted once kept."
    )

    console_names: tuple[str, ...] = Field(
        (), description="The host names under which a proxy with TLS serves the console."
    )
    session_idle_s: float = Field(
        1800, ge=120, le=DAY_S, description="How long a console session lasts without use."
    )
    sign_on_proxies: tuple[IPvAnyAddress, ...] = Field(
        (), description="For single sign-on: the addresses that may say who the user is."
    )
    sign_on_header: str = Field(
        "X-Forwarded-User",
        pattern=r"^[A-Za-z0-9-]+$",
        description="The header that they say so in.",
    )
    sign_on_role: Literal["viewer", "clinician"] | None = Field(
        None, description="For such users who are not listed. With none, they are refused."
    )

    peers: dict[Name, Remote] = Field({}, description="Other systems, each under a name.")
    send_to: SendTo = Field(
        {},
        description="Where reports go: peers' names, or `AET@HOST:PORT`. In a list, each gets all "
        'that it takes. A table names the outputs, as in `{ pacs = ["sr", "summary"] }`.',
    )
    fetch_from: tuple[str, ...] = Field((), description="The archives to ask for missing images.")
    rules: tuple[Rule, ...] = Field((), description="The first that fits a file decides.")
    fhir_issuers: dict[str, str] = Field(
        {}, description="The DICOM issuer for each system of FHIR identifiers."
    )

    model: Path | None = Field(None, description="A model file in place of the bundled one.")
    slide_reference: Path | None = Field(
        None,
        description="A file from `ecorad slide-reference`. The immune score that it gives enters "
        "the exploratory estimate, in place of the Morisita-Horn index.",
    )
    report_class: Literal["comprehensive-3d", "enhanced"] = Field(
        "comprehensive-3d", description="The second is for archives without Comprehensive 3D SR."
    )
    paper: Paper = Field("A4", description="For the printout.")
    intermediate_risk_from: float = Field(
        RiskLimits.intermediate,
        description="The risk of death within 3 years at which the intermediate group begins.",
    )
    high_risk_from: float = Field(RiskLimits.high, description="The same for the high group.")

    quiet_s: float = Field(
        3, ge=0, le=3600, description="The pause after a patient's last image, before scoring."
    )
    missing_slices_wait_s: float = Field(
        600,
        ge=0,
        le=7 * DAY_S,
        description="How long to wait for slices under an outline, before reporting without them.",
    )
    job_timeout_s: float = Field(
        4 * 3600, gt=0, le=7 * DAY_S, description="How long one attempt at a job may run."
    )
    commit_wait_s: float = Field(
        3600, gt=0, le=7 * DAY_S, description="How long an archive may take to commit to a report."
    )
    expire_after_days: Days = Field(
        30, description="Until a CT that has no outline is deleted. `inf` means never."
    )
    close_after_days: Days = Field(
        30, description="Until a delivered case loses its pixels. `inf` means never."
    )

    database: Annotated[str, AfterValidator(_database)] | None = Field(
        None, description="A `postgresql://` URL with no password, in place of SQLite."
    )
    run_jobs: bool = Field(True, description="Whether the node runs jobs, or only its workers do.")
    log_format: Literal["json", "text"] | None = Field(
        None, description="With none, it is text on a terminal and JSON elsewhere."
    )
    most_instance_bytes: int = Field(64 * 2**30, ge=2**10, description="The largest file taken.")
    most_associations: int = Field(
        32, ge=1, le=1000, description="DICOM associations at once, and as many STOW-RS uploads."
    )
    requests_per_minute: int = Field(6000, ge=1, description="For each HTTP token.")

    @property
    def risk_limits(self) -> RiskLimits:
        return RiskLimits(self.intermediate_risk_from, self.high_risk_from)

    @property
    def console_url(self) -> str:
        host = f"[{self.console_host}]" if ":" in self.console_host else self.console_host
        return f"http{'s' * self.console_tls}://{host}:{self.console_port}/"

    @property
    def destinations(self) -> dict[str, Remote]:
        """Every peer that some report may go to."""
        names = {name for rule in (None, *self.rules) for name, _ in self.route(rule)}
        return {name: self.remote(name) for name in sorted(names)}

    @property
    def sources(self) -> dict[str, Remote]:
        return {name: self.remote(name) for name in self.fetch_from}

    @property
    def callers(self) -> tuple[Peer, ...]:
        """Who may call, if not everybody: also the archives that we ask to call back."""
        asked = [*self.sources.values(), *(x for x in self.destinations.values() if x.commit)]
        return self.allowed_peers and (*self.allowed_peers, *(x.dicom for x in asked if x.dicom))

    def remote(self, name: str) -> Remote:
        """An address such as `PACS@host:104` needs no entry under `peers`."""
        if "@" in name:
            return Remote(dicom=with_port(Peer.parse(name)))
        if name not in self.peers:
            raise ValueError(f"{name!r} is neither under [peers] nor an address, AET@HOST:PORT")
        return self.peers[name]

    def route(self, rule: Rule | None) -> Route:
        """Which destination gets which output. Without a rule, the top-level `send_to` says."""
        table = self.send_to if rule is None or rule.send_to is None else rule.send_to
        return frozenset(
            (name, output) for name in table for output in table[name] or self.remote(name).outputs
        )

    def route_named(self, name: str | None) -> Route:
        """A rule that has been removed leads nowhere: its reports are not sent on a guess."""
        rules: dict[str | None, Rule | None] = {None: None, **{x.name: x for x in self.rules}}
        return self.route(rules[name]) if name in rules else frozenset()

    def model_for(self, rule: Rule | None) -> Path | None:
        return (rule and rule.model) or self.model

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        RiskLimits(self.intermediate_risk_from, self.high_risk_from)
        if not is_loopback(self.host) and not self.allowed_peers:
            raise ValueError(f"listening on {self.host} needs a list of allowed_peers")
        if not is_loopback(self.console_host) and not self.console_tls:
            raise ValueError(f"serving HTTP on {self.console_host} needs console_tls")
        if (self.dicom_tls or self.console_tls) and not (self.tls.certificate and self.tls.key):
            raise ValueError("listening with TLS needs a certificate and a key under [tls]")
        if self.dicom_tls and not self.tls.authorities:
            raise ValueError("dicom_tls needs authorities under [tls], to check callers against")
        if not (self.run_jobs or self.database):
            raise ValueError("run_jobs = false needs workers, and they need a database")
        return self

    @model_validator(mode="after")
    def _routes_lead_somewhere(self) -> Self:
        if len({rule.name for rule in self.rules}) < len(self.rules):
            raise ValueError("two rules have the same name")
        for rule in (None, *self.rules):
            for name, output in self.route(rule):
                if output not in (possible := self.remote(name).outputs):
                    raise ValueError(f"{name} cannot take {output}, only {', '.join(possible)}")
        for name, source in self.sources.items():
            if not source.is_archive:
                raise ValueError(f"{name} is not an archive, so nothing can be fetched from it")
        return self


def load_settings(config: Path | None = None, **options: Any) -> Settings:
    """Options that are None were not given."""
    source = f"{config}: " if config else ""
    try:
        values = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
        stronger = EnvSettingsSource(Settings)()
        stronger |= {key: x for key, x in options.items() if x is not None}
        settings = _Exactly(**values | stronger)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            cause = "there is no such setting"
        place = [str(x + 1 if isinstance(x, int) else x) for x in first["loc"] if x != "[key]"]
        raise NodeError(f"{source}{'.'.join(place) + ': ' if place else ''}{cause}.") from None
    except OSError as error:
        raise NodeError(f"{source}{error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise NodeError(f"{source}the settings cannot be read ({error}).") from error
    if config is None:
        return settings
    written = {name: getattr(settings, name) for name in values.keys() - stronger.keys()}
    return settings.model_copy(update=_anchored(written, config.parent))


def settings_from_json(text: str) -> Settings:
    return _Exactly.model_validate_json(text)


class _Exactly(Settings):
    """Takes what it is given alone. Its parent would merge in tables from the environment."""

    @classmethod
    def settings_customise_sources(cls, _: Any, init_settings: Any, **others: Any) -> Any:  # type: ignore[override]
        return (init_settings,)


def _anchored(value: Any, folder: Path) -> Any:
    """A path in a settings file is relative to that file."""
    match value:
        case Path():
            return folder / value
        case BaseModel():
            return value.model_copy(update=_anchored(dict(value), folder))
        case dict():
            return {key: _anchored(x, folder) for key, x in value.items()}
        case tuple():
            return tuple(_anchored(x, folder) for x in value)
    return value
