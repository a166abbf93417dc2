"""Commands for the people who log in to the console."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option, Typer

from ecorad_node.cli.folder import Data, opened, user
from ecorad_node.cli.output import AsJson, complain, print_json, say
from ecorad_node.web.roles import Role

users = Typer(no_args_is_help=True, rich_markup_mode=None, help="Say who may use the console.")

SHOWN_ONCE = "Pass it on now: the node stores only its hash. It can be changed in the console."
Name = Annotated[str, Argument(help="What they log in as.")]


class PersonRole(StrEnum):
    VIEWER = Role.VIEWER
    CLINICIAN = Role.CLINICIAN
    ADMINISTRATOR = Role.ADMINISTRATOR


@users.command()
def add(
    name: Annotated[str, Argument(help="What they log in as, and the audit trail will say.")],
    role: Annotated[PersonRole, Option(help="What they may do.")],
    data: Data,
    sign_on: Annotated[
        bool, Option("--sign-on", help="They come by single sign-on, and get no password.")
    ] = False,
) -> None:
    """Add a user, and print their random password once."""
    from ecorad_node.store import passwords
    from ecorad_node.store import users as stored

    secret = passwords.random_password()
    password_hash = None if sign_on else passwords.hashed(secret)
    with opened(data, create=True) as folder, folder.transaction() as db:
        stored.add(db, user(), name, role, password_hash)
    if not sign_on:
        say(secret)
    complain(f"Added {name}." if sign_on else SHOWN_ONCE)


@users.command("list")
def list_users(data: Data, as_json: AsJson = False) -> None:
    """Show each user's name and role."""
    from ecorad_node.store import users as stored

    with opened(data) as folder, folder.reading() as db:
        found = stored.listed(db)
    if as_json:
        print_json(
            [{"name": x.name, "role": x.role, "sign_on": not x.password_hash} for x in found]
        )
        return
    for each in found:
        say(f"{each.name}: {each.role}{'' if each.password_hash else ', by single sign-on'}")
    if not found:
        say("There are no users.")


@users.command()
def password(name: Name, data: Data) -> None:
    """Give a user a new random password, print it once, and end their sessions."""
    from ecorad_node.store import passwords
    from ecorad_node.store import users as stored

    secret = passwords.random_password()
    password_hash = passwords.hashed(secret)
    with opened(data) as folder, folder.transaction() as db:
        stored.set_password(db, folder, user(), name, password_hash)
    say(secret)
    complain(SHOWN_ONCE)


@users.command()
def remove(name: Name, data: Data) -> None:
    """Remove a user, and end their sessions at once."""
    from ecorad_node.store import users as stored

    with opened(data) as folder, folder.transaction() as db:
        stored.remove(db, folder, user(), name)
    say(f"Removed {name}.")
