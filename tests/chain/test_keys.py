import stat

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from priorchain.chain.keys import Key, stated_public_key, verifies
from priorchain_ledger import Reason
from tests.world import ALICE, BOB, rejected


@pytest.fixture
def file(tmp_path):
    ALICE.save(tmp_path / "alice.pem", "secret")
    return tmp_path / "alice.pem"


def test_a_key_file_is_private_encrypted_pkcs8(file):
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "BEGIN ENCRYPTED PRIVATE KEY" in file.read_text()
    assert stated_public_key(file) == Key.load(file, "secret").public == ALICE.public
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("passphrase", ["Secret", "", None])
def test_a_wrong_passphrase_is_named(file, passphrase):
    with rejected(Reason.BAD_PASSPHRASE):
        Key.load(file, passphrase)


def test_saving_never_replaces_a_key(file):
    before = file.read_bytes()
    with rejected(Reason.ALREADY_EXISTS):
        BOB.save(file, "secret")
    assert file.read_bytes() == before


def test_a_key_that_went_through_windows_still_opens(file):
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert stated_public_key(file) == Key.load(file, "secret").public == ALICE.public


def test_other_files_are_refused(file):
    other = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    for content, cause in [
        (other, "not Ed25519"),
        (b"notes", "not a PKCS#8"),
        (b"\xff", "not UTF-8"),
    ]:
        file.write_bytes(content)
        with rejected(Reason.BAD_FILE, cause):
            Key.load(file, "secret")


def test_a_key_for_which_anyone_can_sign_never_verifies():
    identity = b"\x01" + bytes(31)
    assert not verifies(identity, identity + bytes(32), b"anything")
    assert not verifies(ALICE.public[:-1], ALICE.sign(b"x"), b"x")
    assert verifies(ALICE.public, ALICE.sign(b"x"), b"x")
