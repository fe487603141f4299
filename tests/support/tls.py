"""A certificate authority of the tests' own, and HTTPS servers on loopback that it signs for."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.listener import Listener


class Authority:
    """A node trusts it with CURL_CA_BUNDLE set to `bundle`."""

    def __init__(self, folder):
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        self.bundle = folder / "authority.pem"
        self.bundle.write_bytes(self._sign("Test CA", self._key, 365, x509.BasicConstraints(True, None)))

    def server(self, answer, *, name="localhost", days_left=30, **options):
        key, path = ec.generate_private_key(ec.SECP256R1()), self._folder / "server.pem"
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        path.write_bytes(self._sign(name, key, days_left, x509.SubjectAlternativeName([x509.DNSName(name)])) + private)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return Listener(answer, tls=context, **options)

    def _sign(self, name, key, days_left, extension):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=Test CA"),
            subject_name=x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=90),
            not_valid_after=now + timedelta(days=days_left),
        )
        signed = builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)
