"""Commands for the tokens that open the HTTP port."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

from typer import Argument, Option, Typer

from ecorad_node.cli.folder import Data, opened, user
from ecorad_node.cli.output import AsJson, complain, print_json, say
from ecorad_node.web.roles import Role

tokens = Typer(no_args_is_help=True, rich_markup_mode=None, help="Give and take access over HTTP.")


@tokens.command()
def add(
    name: Annotated[str, Argument(help="Who holds it, as the audit trail and rules will say.")],
    role: Annotated[Role, Option(help="What it allows.")],
    data: Data,
    days: Annotated[float | None, Option(help="It expires after this many.")] = None,
) -> None:
    """Make a token, and print it once."""
    from ecorad_node.store import tokens as stored

    with opened(data, create=True) as folder, folder.transaction() as db:
        secret = stored.add(db, user(), name, role, days)
    say(secret)
    complain("Keep it now: the node stores only its hash.")


@tokens.command("list")
def list_tokens(data: Data, as_json: AsJson = False) -> None:
    """Show each token's name, role and expiry."""
    from ecorad_node.store import tokens as stored

    with opened(data) as folder, folder.reading() as db:
        found = stored.listed(db)
    if as_json:
        print_json(list(map(asdict, found)))
        return
    for each in found:
        end = "no expiry"
        if each.expires_at:
            verb = "expired" if each.expired else "expires"
            end = f"{verb} {datetime.fromtimestamp(each.expires_at):%Y-%m-%d %H:%M}"
        say(f"{each.name}: {each.role}, {end}")
    if not found:
        say("There are no tokens.")


@tokens.command()
def revoke(name: Annotated[str, Argument(help="Who holds it.")], data: Data) -> None:
    """End a token at once, also in a running node."""
    from ecorad_node.store import tokens as stored

    with opened(data) as folder, folder.transaction() as db:
        stored.revoke(db, user(), name)
    say(f"Revoked {name}.")
