"""The secrets that the accounts file names. Each is in a variable or a file of its own, never in that file."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from runtime.variables import Variables, fits_in_a_header
from schemas.errors import Misconfigured, printable

MAX_SECRET_BYTES = 16_384
MAX_SUBJECTS = 1000
MAX_SUBJECT_LENGTH = 255


class MissingSecret(Misconfigured):
    """A secret that the file names cannot be had. The file itself may be right."""


class BearerKeys(Protocol):
    """The keys of an account or a group that say who reaches it over HTTP, besides its own token."""

    read_token_env: str | None
    read_token_file: str | None
    subjects: list[str]


@dataclass(frozen=True, kw_only=True)
class Bearers:
    """Who reaches an account or a group over HTTP, besides the holders of its own token."""

    read_token: str | None = field(default=None, repr=False)
    names_read_token: bool = False
    """Even if it is missing."""
    subjects: tuple[str, ...] = ()
    """Of OAuth."""
    missing: tuple[str, ...] = ()
    """Why a token that only an HTTP gateway needs cannot be had, a sentence for each. Other commands run without it."""


class SecretReader:
    """It notes each file that it has tried, so that those can be watched."""

    def __init__(self, folder: Path, variables: Variables) -> None:
        """A relative path begins at `folder`, because an MCP client may start the gateway anywhere."""
        self.files: list[Path] = []
        self._folder = folder
        self._variables = variables

    def path(self, key: str, text: str) -> Path:
        if not text.isprintable():
            raise Misconfigured(
                f"`{key}` holds a control character. In double quotes, a backslash must be written twice."
            )
        try:
            return self._folder / Path(text.strip()).expanduser()
        except RuntimeError:
            raise Misconfigured(f"`{key}` begins with the home of a user who is not known.") from None

    def token(self, key: str, variable: str | None, file: str | None) -> str | None:
        """From the keys `KEY_env` and `KEY_file`. None if neither is given. Raises `MissingSecret`."""
        if variable and file:
            raise Misconfigured(f"Give either `{key}_env` or `{key}_file`, but not both.")
        if file:
            return self.from_file(f"{key}_file", file)
        if not variable:
            return None
        secret = self._variables.secret(variable.strip())
        if secret is None:
            raise unset_variable(f"{key}_env", variable.strip())
        return secret

    def from_file(self, key: str, text: str) -> str:
        path = self.path(key, text)
        self.files.append(path)
        # What has no slash and no point may be the secret itself, so it is not repeated.
        shown = printable(str(path)) if re.search(r"[/.]", text) and len(text) < 200 else "a file"
        try:
            if not path.is_file():  # reading a pipe would wait for ever
                raise MissingSecret(f"`{key}` names {shown}, which does not exist or is no ordinary file.")
            with path.open("rb") as file:
                secret = file.read(MAX_SECRET_BYTES).decode("utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise MissingSecret(f"`{key}` names {shown}, which cannot be read: {error.strerror}.") from None
        if not fits_in_a_header(secret):
            raise MissingSecret(f"`{key}` names {shown}, which must hold one token and nothing else, in UTF-8.")
        return secret

    def bearers(self, keys: BearerKeys) -> Bearers:
        if len(keys.subjects) > MAX_SUBJECTS:
            raise Misconfigured(f"`subjects` has over {MAX_SUBJECTS:,}.")
        if not all(0 < len(subject) <= MAX_SUBJECT_LENGTH and subject.isprintable() for subject in keys.subjects):
            raise Misconfigured(f"Each of `subjects` must have 1 to {MAX_SUBJECT_LENGTH} printable characters.")
        bearers = Bearers(
            names_read_token=bool(keys.read_token_env or keys.read_token_file),
            subjects=tuple(dict.fromkeys(keys.subjects)),
        )
        try:
            return replace(bearers, read_token=self.token("read_token", keys.read_token_env, keys.read_token_file))
        except MissingSecret as error:
            return replace(bearers, missing=(str(error),))


def unset_variable(key: str, name: str) -> MissingSecret:
    # What does not look like a variable's name may be the secret itself, so it is not repeated.
    shown = f"the variable {name}" if re.fullmatch("[A-Z_][A-Z0-9_]*", name) else "a variable"
    return MissingSecret(f"`{key}` names {shown}, which is not set. The file holds names, never secrets.")
