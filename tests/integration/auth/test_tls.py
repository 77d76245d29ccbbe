"""Which certificates a client trusts, and its errors when it cannot establish a TLS connection."""

import json
from pathlib import Path

import pytest

import daggerfleet as df
from harness.cli import get_cli_error, run_cli


def test_plaintext_client_or_wrong_certificate_gets_tls_error(run, tmp_path, monkeypatch):
    other_credentials = run_cli("cluster", "init", tmp_path / "other")["admin"]
    assert "handshake" in get_cli_error("runs", "list", "--credentials", other_credentials).lower()
    monkeypatch.delenv("DAGGERFLEET_CREDENTIALS")
    assert "if it has TLS" in get_cli_error("runs", "list")
    for credentials in None, other_credentials:
        with (
            df.connect(timeout=0.3, credentials=credentials) as client,
            pytest.raises(df.Unavailable, match="TLS"),
        ):
            client.runs()


def test_empty_certificate_trusts_the_system_authorities(run, secrets, tmp_path, monkeypatch):
    contents = json.loads(Path(secrets["admin"]).read_text())
    path = tmp_path / "system.json"
    path.write_text(json.dumps(contents | {"certificate": ""}))
    with df.connect(timeout=0.3, credentials=path) as client, pytest.raises(df.Unavailable):
        client.runs()
    monkeypatch.setenv("SSL_CERT_FILE", str(Path(secrets["secrets"], "certificate.pem")))
    with df.connect(credentials=path) as client:
        assert client.runs() == ["counter"]


def test_truncated_credentials_file_is_rejected_without_echoing_token(run, tmp_path):
    path = tmp_path / "truncated"
    path.write_text('{"token": "dft_secret')
    error = get_cli_error("runs", "list", "--credentials", path)
    assert "expected a credentials file" in error
    assert "dft_" not in error
    with pytest.raises(df.InvalidInput, match="expected a credentials file"):
        df.connect(credentials=path)
