"""A client's token and TLS settings. core/util/credentials.h defines the same file format."""

import json
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from daggerfleet.errors import InvalidInput

# The system's CA bundle on Debian, Red Hat and SUSE. A Python from conda has its own OpenSSL, whose
# default paths do not include it.
_SYSTEM_BUNDLE_PATHS = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
)


@dataclass(frozen=True)
class Credentials:
    """The default instance uses neither TLS nor a token."""

    token: str = field(default="", repr=False)
    tls: bool = False
    certificate: str = field(default="", repr=False)
    server_name: str = ""

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None) -> Self:
        """Reads `path`, or else the file in DAGGERFLEET_CREDENTIALS, or else returns the default.

        Raises InvalidInput if the file is unreadable or malformed.
        """
        if not (path := path or os.environ.get("DAGGERFLEET_CREDENTIALS")):
            return cls()
        try:
            contents = json.loads(Path(path).read_bytes())
            token, certificate = contents["token"], contents.get("certificate", "")
            server_name = contents.get("server_name", "")
            is_ascii = all(text.isascii() for text in (token, certificate, server_name))
            if is_ascii and token and token.isprintable():
                return cls(token, True, certificate, server_name)
        except OSError as error:
            raise InvalidInput(f"credentials: cannot read {path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass  # Not chained, because the exception could contain the token.
        raise InvalidInput(f"{path}: expected a credentials file, which is JSON with a `token`")

    def load_trusted_certificates(self) -> bytes | None:
        """Returns `certificate`, or else the system's CAs, as PEM. None leaves the choice to gRPC.

        gRPC's own default is a list in its wheel, which lacks the CAs that an administrator adds.
        """
        if self.certificate:
            return self.certificate.encode()
        grpc_path = os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH")
        openssl_path = ssl.get_default_verify_paths().cafile
        paths = {Path(path) for path in (grpc_path, openssl_path, *_SYSTEM_BUNDLE_PATHS) if path}
        return b"\n".join(path.read_bytes() for path in paths if path.is_file()) or None
