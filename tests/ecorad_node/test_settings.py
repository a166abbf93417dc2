import pytest

from ecorad_node.errors import NodeError
from ecorad_node.settings import load_settings


def test_options_go_before_the_environment_and_that_before_the_file(tmp_path, monkeypatch):
    (tmp_path / "node.toml").write_text("port = 1\nconsole_port = 1\nquiet_s = 1")
    monkeypatch.setenv("ECORAD_PORT", "2")
    monkeypatch.setenv("ECORAD_CONSOLE_PORT", "2")
    settings = load_settings(tmp_path / "node.toml", port=3, console_port=None)
    assert (settings.port, settings.console_port, settings.quiet_s) == (3, 2, 1)


def test_the_default_is_loopback():
    settings = load_settings()
    assert (settings.ae_title, settings.host, settings.port) == ("ECORAD", "127.0.0.1", 11112)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('host = "0.0.0.0"', "needs a list of allowed_peers"),
        ("prot = 104", "prot: there is no such setting"),
        ('send_to = ["PACS@localhost"]', "needs a port"),
        ("high_risk_from = 0.05", "risk limits must rise"),
        ("port = ", "cannot be read"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(tmp_path, text, cause):
    (tmp_path / "node.toml").write_text(text)
    with pytest.raises(NodeError, match=f"node.toml.*{cause}"):
        load_settings(tmp_path / "node.toml")
