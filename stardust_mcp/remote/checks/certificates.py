"""The certificate that a server presents, whether or not the node trusts it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cryptography import x509

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.checks.destination import Destination
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.sections import PRELUDE
from stardust_mcp.remote.shell import join, sh
from stardust_mcp.remote.target import Target

MAX_NAMES = 20

# Only a handshake: no request goes to a server that has not been verified. What it says beside that stays on the node.
_FETCH = """command -v openssl >/dev/null || exit 127
bounded @seconds@ openssl s_client -connect @address@ @server_name@ </dev/null 2>/dev/null |
  sed -n '/^-----BEGIN CERTIFICATE-----/,/^-----END CERTIFICATE-----/p; /^-----END CERTIFICATE-----/q'"""


@dataclass(frozen=True)
class Certificate:
    names: list[str]
    issuer: str
    not_before: datetime
    not_after: datetime

    def data(self) -> dict[str, Any]:
        left = self.not_after - datetime.now(UTC)
        more = {"more_names": len(self.names) - MAX_NAMES} if len(self.names) > MAX_NAMES else {}
        return {
            "names": [name[:255] for name in self.names[:MAX_NAMES]],
            **more,
            "issuer": self.issuer[:255],
            "not_before": f"{self.not_before:%Y-%m-%dT%H:%M:%SZ}",
            "not_after": f"{self.not_after:%Y-%m-%dT%H:%M:%SZ}",
            "expired": left.total_seconds() < 0,
            "days_left": int(left.total_seconds() / 86400),
        }


def fetch(connector: Connector, target: Target, to: Destination, ip: str | None, *, seconds: int) -> Certificate:
    """From `ip` if it is known, since a name may have several. Raises Failed, with the reason alone."""
    address = Destination.of_port(ip, to.port).address if ip else to.address
    server_name = ["-servername", to.host.rstrip(".")] if isinstance(to.host, str) else []
    script = join(PRELUDE, sh(_FETCH, seconds=seconds, address=address, server_name=server_name))
    done = connector.run(target, script, timeout=seconds + 2)
    if done.exit_code == 127:
        raise Failed(f"{target.name} has no openssl.")
    if not done.stdout.text:
        raise Failed("the server presented none.")
    try:
        return _parse(x509.load_pem_x509_certificate(done.stdout.text.encode()))
    except (ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        raise Failed("it is malformed.") from None


def _parse(certificate: x509.Certificate) -> Certificate:
    try:
        alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names = [str(name.value) for name in alternatives if isinstance(name, x509.DNSName | x509.IPAddress)]
    except x509.ExtensionNotFound:
        names = [str(name.value) for name in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    issuer = certificate.issuer.rfc4514_string()
    return Certificate(names, issuer, certificate.not_valid_before_utc, certificate.not_valid_after_utc)
