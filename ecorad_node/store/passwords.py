"""Passwords, kept as salted scrypt hashes that name their own cost."""

import hashlib
import hmac
import secrets
import threading
import unicodedata

from ecorad_node.errors import NodeError

SHORTEST, LONGEST = 12, 256
COST = (2**14, 8, 5)  # scrypt's N, r and p: 16 MiB, and some tenths of a second
_ONE_AT_A_TIME = threading.Lock()  # so that many logins cannot take the receiver's memory


def random_password() -> str:
    """100 bits, in letters and digits that are not mistaken for each other."""
    alphabet = "abcdefghjkmnpqrstuvwxyz123456789"
    return "-".join("".join(secrets.choice(alphabet) for _ in range(5)) for _ in range(4))


def hashed(password: str, cost: tuple[int, int, int] | None = None) -> str:
    if not SHORTEST <= len(password) <= LONGEST or len(set(password)) < 5:
        raise NodeError(
            f"A password needs {SHORTEST} to {LONGEST} characters, at least 5 of them different."
        )
    salt, (n, r, p) = secrets.token_hex(16), cost or COST
    return f"scrypt${n}${r}${p}${salt}${_key(password, salt, n, r, p)}"


def matches(password: str, stored: str | None) -> bool:
    """It takes as long without a hash, so that the time does not tell who has an account."""
    _, n, r, p, salt, key = stored.split("$") if stored else ("", *map(str, COST), "00", "")
    return hmac.compare_digest(_key(password, salt, int(n), int(r), int(p)), key)


def _key(password: str, salt: str, n: int, r: int, p: int) -> str:
    typed = unicodedata.normalize("NFKC", password).encode(errors="replace")
    with _ONE_AT_A_TIME:
        return hashlib.scrypt(typed, salt=bytes.fromhex(salt), n=n, r=r, p=p, dklen=32).hex()
