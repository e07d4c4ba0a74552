"""The tokens by which a stack's processes and clients reach the paper accounts that the accounts file names.

The paper database has only hashes of an account's own tokens. So these are derived from a secret of the stack, which
also serves for an account that is added to the file while it runs. Only that stack's paper backend takes them.
"""

import hmac

VARIABLE = "FOLIOCAST_STACK_SECRET"
"""The supervisor sets it. It is not a setting."""


def token_of(secret: str, account_id: str) -> str:
    name = account_id.encode()
    return f"{name.hex()}-{hmac.digest(secret.encode(), name, 'sha256').hex()}"


def account_of(secret: str | None, token: str) -> str | None:
    """None if the token is not one of this stack's."""
    try:
        account_id = bytes.fromhex(token.partition("-")[0]).decode()
    except ValueError:
        return None
    is_ours = secret and token.isascii() and hmac.compare_digest(token, token_of(secret, account_id))
    return account_id if is_ours else None
