"""A stepped node with its HTTP port on a real socket, and a client for each role."""

from contextlib import ExitStack, contextmanager

import httpx

from ecorad_node.store import audit, tokens
from ecorad_node.store.folder import open_folder
from ecorad_node.web.roles import Role
from ecorad_node.web.server import serve_http
from tests.support.archives import HOST, free_port
from tests.support.stepped import SteppedNode


class WebNode(SteppedNode):
    """`node.viewer`, `node.clinician` and so on are clients, and `node.nobody` has no token."""

    healthy, not_ready = True, ()

    def add_token(self, name, role, days=None):
        with self.folder.transaction() as db:
            return tokens.add(db, "test", name, Role(role), days)

    def trail(self, **which):
        with self.folder.reading() as db:
            return audit.entries(db, limit=None, **which)


@contextmanager
def web_node(scratch, settings="", url=None):
    port = free_port()
    with open_folder(scratch / "node", create=True, url=url) as folder, ExitStack() as stack:
        node = WebNode(folder, scratch, f'console_port = {port}\nsend_to = ["out"]\n{settings}')
        node.port = port
        node.url = f"{'https' if node.settings.console_tls else 'http'}://{HOST}:{port}"
        node.secrets = {role: node.add_token(role.value, role) for role in Role}
        trust = node.settings.tls.credentials.client_context()
        for name, secret in {**node.secrets, "nobody": None}.items():
            headers = {"Authorization": f"Bearer {secret}"} if secret else {}
            client = httpx.Client(
                base_url=node.url, headers=headers, verify=trust, trust_env=False, timeout=60
            )
            setattr(node, name, stack.enter_context(client))
        status = lambda: node.healthy, lambda: list(node.not_ready)
        with serve_http(folder, node.settings, lambda *x: node.intake.keep(*x), *status):
            yield node


def multipart(*contents, boundary="a-boundary"):
    """The options for httpx that post these files by STOW-RS."""
    head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    body = b"".join(head + each + b"\r\n" for each in contents) + f"--{boundary}--\r\n".encode()
    kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
    return {"content": body, "headers": {"Content-Type": kind}}
