"""Ed25519 keys in OpenSSH's format: a signer's own, and those that a verifier trusts."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import click
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from auditor.errors import InputError
from auditor.files import writing_to

Role = Literal["officer", "controller"]


class NeedsPassphrase(InputError):
    pass


@dataclass(frozen=True)
class Signer:
    key: Ed25519PrivateKey
    name: str

    @property
    def public(self) -> str:
        return _as_text(self.key.public_key())


@dataclass(frozen=True)
class Trusted:
    key: str
    name: str
    role: str | None  # None for either


def own_key_path() -> Path:
    return Path(click.get_app_dir("auditor"), "key")


def own_trust_path() -> Path:
    return Path(click.get_app_dir("auditor"), "trusted-keys")


def make_key(name: str, path: Path | None = None, passphrase: str = "") -> Signer:
    """Write a new key, and its public half beside it. An existing one is never replaced."""
    path, signer = (
        path or own_key_path(),
        Signer(Ed25519PrivateKey.generate(), " ".join(name.split())),
    )
    if path.exists() or _public_path(path).exists():
        raise InputError(f"{path} or its .pub file exists. Choose another --key.")
    lock = (
        formats.BestAvailableEncryption(passphrase.encode())
        if passphrase
        else formats.NoEncryption()
    )
    content = signer.key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, lock)
    with writing_to(path.parent):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(path, "xb", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
            file.write(content)
        _public_path(path).write_text(f"{signer.public} {signer.name}\n", encoding="utf-8")
    return signer


def load_signer(path: Path | None = None, name: str | None = None, passphrase: str = "") -> Signer:
    """The name defaults to the one in the key's .pub file."""
    path = path or own_key_path()
    try:
        key = formats.load_ssh_private_key(path.read_bytes(), passphrase.encode() or None)
    except OSError as error:
        fix = "Make one with 'auditor keygen NAME', or name yours as --key."
        raise InputError(f"There is no signing key at {path}. {fix}") from error
    except TypeError as error:
        problem = "has no passphrase" if passphrase else "needs its passphrase"
        raise NeedsPassphrase(f"{path} {problem}.") from error
    except (ValueError, UnsupportedAlgorithm) as error:
        raise InputError(
            f"{path} is no OpenSSH private key, or its passphrase is wrong."
        ) from error
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is no Ed25519 key. Make one with 'auditor keygen NAME'.")
    if not name and _public_path(path).exists():
        name = next((each.name for each in read_trust([_public_path(path)])), None)
    if not name:
        raise InputError("The key has no name. Say who signs with --name.")
    return Signer(key, name)


def read_trust(paths: Iterable[Path], outside: Path | None = None) -> list[Trusted]:
    """Each line is `[ROLE] ssh-ed25519 KEY NAME`. With no path, the user's own list is read."""
    paths, trusted = list(paths) or filter(Path.exists, [own_trust_path()]), []
    for path in paths:
        if outside and path.resolve().is_relative_to(outside.resolve()):
            raise InputError(
                f"{path} is inside the audit's folder, so whoever changed the audit could have "
                "changed it too. Get the keys from their owners, and keep them elsewhere."
            )
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise InputError(f"{path} cannot be read as UTF-8 text.") from error
        for number, words in enumerate(map(str.split, lines), 1):
            if words and not words[0].startswith("#"):
                role = words.pop(0).lower() if words[0].lower() in get_args(Role) else None
                if not (key := public_key(" ".join(words[:2]))):
                    form = "[officer or controller] ssh-ed25519 KEY NAME"
                    raise InputError(f"{path}, line {number} is not of the form {form}.")
                trusted.append(Trusted(_as_text(key), " ".join(words[2:]), role))
    return trusted


def public_key(text: str) -> Ed25519PublicKey | None:
    try:
        key = formats.load_ssh_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, Ed25519PublicKey) else None


def _as_text(key: Ed25519PublicKey) -> str:
    return key.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH).decode()


def _public_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.pub")
