import shutil
import stat
import subprocess

import pytest
from Cryptodome.IO import PEM
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from priorchain.chain.keys import Key, stated_public_key, verifies
from priorchain_ledger import Reason
from tests.in_process import ALICE, BOB, rejected
from tests.live import need


@pytest.fixture
def file(tmp_path):
    ALICE.save(tmp_path / "alice.pem", "secret")
    return tmp_path / "alice.pem"


def test_a_key_file_is_private_encrypted_pkcs8(file):
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "BEGIN ENCRYPTED PRIVATE KEY" in file.read_text()
    assert stated_public_key(file) == Key.load(file, "secret").public == ALICE.public
    assert list(file.parent.iterdir()) == [file]


def openssl(*arguments):
    need(shutil.which("openssl"), "openssl")
    return subprocess.run(["openssl", *arguments], check=True, capture_output=True).stdout


def test_openssl_opens_a_key_file_and_finds_scrypt(file):
    der = openssl("pkey", "-in", file, "-passin", "pass:secret", "-pubout", "-outform", "DER")
    assert der.endswith(ALICE.public)
    lines = openssl("asn1parse", "-in", file, "-strictpem").decode().splitlines()
    values = [line.rpartition(":")[2] for line in lines if "OBJECT" in line or "INTEGER" in line]
    assert values == ["PBES2", "scrypt", "4000", "08", "05", "aes-256-cbc"]


@pytest.mark.parametrize("scheme", ["-iter 600000", "-scrypt", "-v1 PBE-SHA1-3DES"])
def test_what_openssl_encrypts_opens(file, scheme):
    secrets = ["-passin", "pass:secret", "-passout", "pass:géheim"]
    file.write_bytes(openssl("pkcs8", "-topk8", "-in", file, *secrets, *scheme.split()))
    assert Key.load(file, "géheim").public == ALICE.public


@pytest.mark.parametrize(
    ("scheme", "cheap", "dear", "cause"),
    [
        ("-iter 65536", "0203010000", "02037fffff", None),
        ("-v1 PBE-SHA1-3DES -iter 65536", "0203010000", "02037fffff", None),
        ("-scrypt", "02024000020108020101", "0202400002017f02017f", "N·r·p above"),
        ("-scrypt -scrypt_N 65536 -scrypt_r 2", "0203010000020102", "0203400000020102", "512 MiB"),
        ("-scrypt", "02024000", "0202c000", "damaged"),
    ],
)
def test_a_file_that_asks_for_too_much_work_is_refused(
    file, monkeypatch, scheme, cheap, dear, cause
):
    monkeypatch.setattr("priorchain.chain.key_encryption.MAX_ROUNDS", 65_536)
    secrets = ["-passin", "pass:secret", "-passout", "pass:secret"]
    der = openssl("pkcs8", "-topk8", "-in", file, "-outform", "DER", *secrets, *scheme.split())
    file.write_text(PEM.encode(der, "ENCRYPTED PRIVATE KEY"))
    assert Key.load(file, "secret").public == ALICE.public
    der = der.replace(bytes.fromhex(cheap), bytes.fromhex(dear), 1)
    file.write_text(PEM.encode(der, "ENCRYPTED PRIVATE KEY"))
    with rejected(Reason.BAD_FILE, cause or "more than 65,536 rounds"):
        Key.load(file, "secret")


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
        (b"\n" * 65_537, "longer than the limit"),
        (file.read_bytes()[:-60], "damaged"),
    ]:
        file.write_bytes(content)
        with rejected(Reason.BAD_FILE, cause):
            Key.load(file, "secret")


def test_a_key_for_which_anyone_can_sign_never_verifies():
    identity = b"\x01" + bytes(31)
    assert not verifies(identity, identity + bytes(32), b"anything")
    assert not verifies(ALICE.public[:-1], ALICE.sign(b"x"), b"x")
    assert verifies(ALICE.public, ALICE.sign(b"x"), b"x")
