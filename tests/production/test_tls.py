import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from typer.testing import CliRunner

from app.cli.main import cli
from app.errors import InvalidInput
from benchmarks.servers.processes import LOOPBACK, eventually
from tests.production.calls import log_of


def self_signed(path):
    """Writes a certificate for loopback, followed by its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))]), False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(certificate.public_bytes(Encoding.PEM) + private)
    return path


def client_context(server, own=None):
    context = ssl.create_default_context(cafile=server)
    if own:
        context.load_cert_chain(own)
    return context


@pytest.mark.slow
def test_only_known_clients_get_through_and_only_known_proxies_are_believed(serve, tmp_path):
    server, ehr, stranger = (self_signed(tmp_path / f"{name}.pem") for name in "abc")
    tls = "--tls-cert", server, "--tls-key", server, "--tls-client-ca", ehr
    replica = serve(*tls, "--trusted-proxies", LOOPBACK, tls=client_context(server, ehr))
    url = f"{replica.url}/health/live"
    for context in (client_context(server), client_context(server, stranger)):
        with pytest.raises(httpx.TransportError):
            httpx.get(url, verify=context, trust_env=False)
    with pytest.raises(httpx.TransportError):
        httpx.get(url.replace("https", "http"), trust_env=False)
    assert address_logged(replica) == "192.0.2.7"


@pytest.mark.slow
def test_forwarded_headers_are_ignored_by_default(serve):
    assert address_logged(serve()) == LOOPBACK


def address_logged(replica):
    response = replica.http.get("/model", headers={"X-Forwarded-For": "192.0.2.7"})
    wanted = response.raise_for_status().headers["x-request-id"]
    lines = eventually(lambda: [r for r in log_of(replica, "request") if r["request_id"] == wanted])
    return lines[0]["client"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--tls-key", "a.pem"], "need --tls-cert"),
        (["--tls-cert", "a.pem", "--tls-key", "b.pem"], "cannot be used"),
        (["--trusted-proxies", "10.0.0.0/8, proxy.example"], "proxy.example"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, monkeypatch, sqlite_url, options, cause):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        self_signed(tmp_path / f"{name}.pem")
    command = ["serve", "--model", "nothing", "--port", "0", *options]
    with pytest.raises(InvalidInput, match=cause):
        CliRunner().invoke(
            cli, command, env={"WARDCAST_DATABASE_URL": sqlite_url}, catch_exceptions=False
        )
