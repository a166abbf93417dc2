import pytest

from ecorad_node.errors import NodeError
from ecorad_node.settings import load_settings
from ecorad_node.settings.peers import Secret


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
        ('console_host = "0.0.0.0"', "needs console_tls"),
        ("dicom_tls = true", "needs a certificate and a key"),
        ('dicom_tls = true\ntls = { certificate = "a", key = "b" }', "needs authorities"),
        ('database = "postgresql://a:hunter2@localhost/b"', "leave the password out"),
        ('peers.a.fhir = "https://a:hunter2@localhost"', "must hold no secret"),
        ('peers.a = { fhir = "https://localhost", authorization = "hunter2" }', "where the secret"),
        ('peers.a = { fhir = "http://ehr.invalid", authorization.env = "A" }', "needs an https"),
        ('send_to = ["pacs"]', "neither under"),
        ('send_to = { "A@localhost:1" = ["fhir"] }', "cannot take fhir"),
        ('fetch_from = ["a"]\npeers.a.folder = "."', "not an archive"),
        ('rules = [{ name = "a", tags.Modalty = "CT" }]', "rules.1.tags.Modalty.*not a text attr"),
        ('rules = [{ name = "a", tag.Modality = "CT" }]', "no such setting"),
        ('rules = [{ name = "a" }, { name = "a" }]', "same name"),
        ("close_after_days = 0", "greater than 0"),
        ('database = "mysql://localhost/b"', "a URL such as postgresql"),
        ("run_jobs = false", "needs workers"),
        ('peers.a.dicomweb = "localhost/dicom-web"', "is not a URL"),
        ('peers.a = { folder = ".", fhir = "https://localhost" }', "exactly one of"),
        ('peers.a = { dicomweb = "http://localhost", tls = true }', "for a dicom peer"),
        ('peers.a = { dicom = "A@localhost:1", authorization.env = "A" }', "needs an https"),
        ('rules = [{ name = "a", action = "refuse", marks_tumour = true }]', "has no use for"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(tmp_path, text, cause):
    (tmp_path / "node.toml").write_text(text)
    with pytest.raises(NodeError, match=f"node.toml.*{cause}") as refusal:
        load_settings(tmp_path / "node.toml")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("secret", ["", "hunter2\nX-Other: 1", "hunter2\u00e9"])
def test_a_secret_that_cannot_be_one_header_is_refused_and_not_shown(monkeypatch, secret):
    monkeypatch.setenv("TOKEN", secret)
    with pytest.raises(NodeError, match=r"^TOKEN: it must hold a secret, as one line of ASCII\.$"):
        Secret(env="TOKEN").read()


def test_a_case_can_be_kept_for_ever(stepped, patient):
    stepped.configure('send_to = ["out"]\nclose_after_days = inf\nexpire_after_days = inf')
    stepped.receive(*patient(1), *patient(2)[:-1])
    stepped.settle()
    stepped.let_pass(10_000)
    assert stepped.images() == 10
