import json
import re

import httpx
import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from ecorad_node.cli.users import users as user_commands
from ecorad_node.console.app import ROUTERS
from ecorad_node.console.visit import LOGINS_PER_NAME
from ecorad_node.store import schema, users
from ecorad_node.web.app import build_app
from tests.support.certificates import Authority
from tests.support.console import PASSWORD, Person, hidden, words
from tests.support.web import web_node

FILLED = {"case_id": "999", "form": "pdf"}


def filled(path):
    return re.sub(r"\{(\w+)[^}]*\}", lambda match: FILLED.get(match[1], "1"), path)


ROUTES = [(x, filled(y.path)) for router in ROUTERS for y in router.routes for x in y.methods]


def walk(routes, prefix=""):
    for route in routes:
        if hasattr(route, "original_router"):
            yield from walk(route.original_router.routes, prefix + route.include_context.prefix)
        elif hasattr(route, "routes"):
            yield from walk(route.routes, prefix + route.path)
        else:
            yield from ((method, filled(prefix + route.path)) for method in route.methods)


def test_no_route_is_reached_with_neither_a_token_nor_a_session(node, person):
    everything = set(walk(build_app(node.folder, node.settings, None, bool, list).routes))
    assert {(method, f"/console{path}") for method, path in ROUTES} < everything
    assert ("POST", "/dicom-web/studies") in everything
    odd = {("GET", x) for x in ("/console/x", "/console/%2e%2e/metrics", "/console/login/")}
    stranger, reached = person(), set()
    token = hidden(stranger.get("/login"))
    for method, path in everything | odd:
        answer = stranger.request(method, node.url + path, data=token)
        sent_on = re.match(r"/console/(login\?|$)", answer.headers.get("location", ""))
        if not (sent_on or "www-authenticate" in answer.headers or answer.status_code == 429):
            reached.add(path)
    assert reached == {"/health", "/ready", "/console/login"}


def test_a_token_opens_no_page_and_a_session_no_api(node, person):
    assert node.administrator.get("/console/").headers["location"].startswith("/console/login")
    assert person("administrator").get(f"{node.url}/api/v1/cases").status_code in (401, 429)


def test_every_post_needs_its_own_sessions_token(node, person):
    own, other = person("administrator"), person("administrator")
    good, foreign = hidden(own.get("/"))["csrf"], hidden(other.get("/"))["csrf"]
    for path in (path for method, path in ROUTES if method == "POST"):
        for options in (
            {},
            {"data": {"csrf": foreign}},
            {"headers": {"X-CSRF-Token": foreign}},
            {"data": {"csrf": good}, "headers": {"Sec-Fetch-Site": "same-site"}},
        ):
            answer = own.post(path, **options)
            assert (answer.status_code, "another site" in answer.text) == (403, True), path
    assert person().post("/login", data={"name": own.name, "password": PASSWORD}).status_code == 403


def test_each_role_can_do_just_what_it_should(node, person):
    def refused(client):
        token = hidden(client.get("/"))
        routes = (each for each in ROUTES if each[1] not in ("/logout", "/model/nomogram.pdf"))
        return {(x, y) for x, y in routes if client.request(x, y, data=token).status_code == 403}

    administering = {each for each in ROUTES if each[1].startswith(("/users", "/audit"))}
    changing = {each for each in ROUTES if re.match(r"/upload|/cases/999/(?!reports)", each[1])}
    changing -= {each for each in changing if each[0] == "GET" and "/review" in each[1]}
    viewer = person("viewer")
    assert refused(viewer) == administering | changing
    assert refused(person("clinician")) == administering
    assert refused(person("administrator")) == set()
    entries = {(x.actor, x.action, x.detail) for x in node.trail()}
    assert (f"console user {viewer.name}", "was refused", "withdraw") in entries


def test_guessing_is_cut_off_even_with_the_right_password(node, person, caplog):
    name, guesser = person("viewer").name, person()
    tries = 2 * LOGINS_PER_NAME + 1  # a new minute may begin on the way
    statuses = [guesser.log_in(name.upper(), "guess").status_code for _ in range(tries)]
    assert statuses[0] == 401
    assert 429 in statuses
    while guesser.log_in(name, "guess").status_code != 429:
        pass
    answer = guesser.log_in(name)
    assert (answer.status_code, "Retry-After" in answer.headers) == (429, True)
    assert person().log_in("a-password-by-mistake").status_code == 401
    assert "by-mistake" not in caplog.text + str(node.trail())
    assert any(x.action == "failed to log in" and name in x.actor for x in node.trail())


def test_a_session_is_a_private_cookie_stored_as_a_hash(node, person):
    name, client = person("viewer").name, person()
    client.get("/login")
    (before,) = client.cookies.values()
    answer = client.log_in(name)
    (secret,) = client.cookies.values()
    assert secret != before
    assert re.search("HttpOnly.*SameSite=lax", answer.headers["set-cookie"])
    stored = b"".join(path.read_bytes() for path in node.folder.path.glob("node.sqlite*"))
    assert secret.encode() not in stored
    assert PASSWORD.encode() not in stored
    copy = person(cookies=dict(client.cookies))
    assert copy.get("/").status_code == 200
    client.submit(client.get("/"), "/logout")
    assert copy.get("/").status_code == 303


def test_a_session_ends_when_idle_or_old_and_live_progress_does_not_keep_it(node, person):
    def age(client, column, seconds):
        theirs = schema.sessions.update().where(schema.sessions.c.name == client.name)
        with node.folder.transaction() as db:
            db.execute(theirs.values({column: schema.sessions.c[column] - seconds}))

    working, watching, live = person("viewer"), person("viewer"), {"X-Console": "live"}
    for expected in ([200, 200], [200, 401]):
        age(working, "used_at", 1000)
        age(watching, "used_at", 1000)
        answers = working.get("/"), watching.get("/", headers=live)
        assert [each.status_code for each in answers] == expected
    age(working, "began_at", users.LONGEST_SESSION_S)
    assert working.get("/").status_code == 303


def test_neither_a_host_nor_a_link_leads_elsewhere(person):
    client = person("viewer")
    assert client.get("/login", headers={"Host": "rebound.example"}).status_code == 421
    assert person().get("/model").headers["location"] == "/console/login?next=%2Fconsole%2Fmodel"
    for onward, expected in {
        "/console/cases/7": "/console/cases/7",
        "//elsewhere.example": "/console/",
        "/console//elsewhere.example": "/console/",
        "/console/../api": "/console/",
    }.items():
        assert person().log_in(client.name, next=onward).headers["location"] == expected


def test_a_new_password_ends_the_other_sessions(person):
    client, elsewhere, new = person("viewer"), person(), "a quite different one"
    elsewhere.log_in(client.name)

    def change(old, new, again):
        return client.submit(client.get("/password"), "/password", old=old, new=new, again=again)

    assert "present password is wrong" in words(change("guess", new, new))
    assert "passwords differ" in words(change(PASSWORD, new, new + "."))
    assert "12 to 256" in words(change(PASSWORD, "short", "short"))
    assert change(PASSWORD, new, new).status_code == 303
    assert [x.get("/").status_code for x in (client, elsewhere)] == [200, 303]
    assert [elsewhere.log_in(client.name, x).status_code for x in (PASSWORD, new)] == [401, 303]


def test_users_are_managed_by_command_and_by_an_administrator(node, person):
    def command(*parts):
        return CliRunner().invoke(user_commands, [*parts, "--data", str(node.folder.path)])

    first, client = command("add", "Ward.3", "--role", "clinician").stdout.strip(), person()
    assert client.log_in("ward.3", first).status_code == 303
    listed = json.loads(command("list", "--json").stdout)
    assert {"name": "ward.3", "role": "clinician", "sign_on": False} in listed
    assert "already a user" in str(command("add", "ward.3", "--role", "viewer").exception)
    second = command("password", "ward.3").stdout.strip()
    assert [client.log_in("ward.3", x).status_code for x in (first, second)] == [401, 303]
    command("remove", "ward.3")
    assert client.get("/").status_code == 303

    boss = person("administrator")
    page = boss.get("/users")
    assert boss.submit(page, "/users", name="ward.4", role="sender").status_code == 422
    added = boss.submit(page, "/users", name="ward.4", role="viewer")
    assert client.log_in("ward.4", re.search(r'"secret">([^<]+)', added.text)[1]).status_code == 303
    assert boss.submit(page, "/users/remove", name=boss.name).status_code == 409
    boss.submit(page, "/users/password", name="ward.4")
    assert client.get("/").status_code == 303
    boss.submit(page, "/users/remove", name="ward.4")
    assert "ward.4" not in command("list").stdout


def test_the_first_password_is_private_and_goes_once_it_is_changed(stepped):
    folder, seen = stepped.folder, set()
    for _ in range(2):
        with folder.transaction() as db:
            users.make_first(db, folder)
        seen.add(folder.first_password.read_text())
    assert len(seen) == 1
    assert folder.first_password.stat().st_mode & 0o777 == 0o600
    with folder.transaction() as db:
        users.set_password(db, folder, "test", "admin", "another")
        users.make_first(db, folder)
        assert db.scalars(select(schema.users.c.password_hash)).all() == ["another"]
    assert not folder.first_password.exists()


def test_a_sign_on_header_counts_for_nothing_by_default(person):
    name = person("administrator").name
    assert person(headers={"X-Forwarded-User": name}).get("/").status_code == 303


@pytest.mark.parametrize(("role", "unlisted"), [("", 403), ('sign_on_role = "viewer"', 200)])
def test_single_sign_on_counts_only_from_the_proxy(tmp_path, role, unlisted):
    settings = f'sign_on_proxies = ["127.0.0.2"]\nconsole_names = ["ecorad.example"]\n{role}'
    with web_node(tmp_path, settings) as node, Person(node) as direct:
        with node.folder.transaction() as db:
            users.add(db, "test", "listed", "clinician", None)
        assert direct.get("/", headers={"X-Forwarded-User": "listed"}).status_code == 303
        assert direct.log_in("listed", "").status_code == 401
        direct.enrol("local", "administrator")
        with Person(node, transport=httpx.HTTPTransport(local_address="127.0.0.2")) as proxy:

            def ask(path, *names, method="GET"):
                headers = [("Host", "ecorad.example"), *(("X-Forwarded-User", x) for x in names)]
                return proxy.request(method, path, headers=headers)

            assert "Secure" in ask("/upload", "Listed").headers["set-cookie"]
            assert ask("/upload", "listed").status_code == 200
            assert ask("/", "unlisted").status_code == unlisted
            assert ask("/upload", "unlisted").status_code == 403
            assert ask("/", "local").status_code == 403
            assert ask("/", "listed", "unlisted").status_code == 403
            assert ask("/", "listed", method="POST").status_code == 403  # it has no CSRF token
            assert ask("/").status_code == 303


def test_under_tls_the_cookie_is_secure(tmp_path):
    issued = Authority(tmp_path / "tls").issue("node")
    lines = [f'tls.{name} = "{path}"' for name, path in vars(issued).items()]
    with web_node(tmp_path, "\n".join(["console_tls = true", *lines])) as node, Person(node) as one:
        assert re.match("__Host-.*Secure", one.get("/login").headers["set-cookie"])
        assert one.enrol("secure", "viewer").get("/").status_code == 200
