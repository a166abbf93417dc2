"""Checks an install, its settings and its data folder. It changes none of them."""

from collections.abc import Iterator
from pathlib import Path

from ecorad_node.doctor.findings import Finding, ok, problem
from ecorad_node.doctor.install import check_install


def examine(data: Path | None, config: Path | None) -> Iterator[Finding]:
    yield from check_install()
    if data or config:
        yield from check_site(data, config)


def check_site(data: Path | None, config: Path | None) -> Iterator[Finding]:
    """Without `config`, the settings are those that the folder's node last started with."""
    # Loaded only now, so that a broken library is first reported as that.
    from ecorad_node.doctor import network, storage
    from ecorad_node.doctor.findings import attempt
    from ecorad_node.errors import NodeError
    from ecorad_node.models import Scoring
    from ecorad_node.settings import load_settings

    try:
        settings = load_settings(config)
    except NodeError as error:
        yield problem("settings", error, "Correct it. The manual describes each setting.")
        return
    models: Path | None = None
    source = f"Those of {config or 'the environment, and the defaults,'} are valid."
    if data and not config and (last := storage.last_settings(data)):
        settings, models, source = last, data / "models", "Those that the node last started with."
    yield ok("settings", source)

    def load_models() -> str:
        scoring = Scoring(settings, models)
        scoring.check()
        return (
            f"All load and fit this version's features. The default is {scoring.model(None).name}."
        )

    yield attempt("models", load_models, "Correct the path, or train again with this version.")
    if data:
        yield from storage.check_folder(data, settings)
    yield from network.check_ports(settings, storage.is_idle(data) if data else False)
    yield from network.check_certificates(settings)
    yield from network.check_peers(settings)
