"""Bearer tokens for the HTTP services."""

import secrets

_TOKEN_BYTES = 24


def generate_token() -> str:
    """Return a random URL-safe token."""
    return secrets.token_urlsafe(_TOKEN_BYTES)


def is_valid_token(supplied: str, expected: str) -> bool:
    """Compare two tokens in constant time. `supplied` may be any text, lone surrogates included."""
    return secrets.compare_digest(supplied.encode(errors="surrogatepass"), expected.encode(errors="surrogatepass"))
