"""A real nginx on loopback. Its only setting for the console is a bare `proxy_pass`."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rescind_core import clock
from tests.support.daemons import free_port

_NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
_CONFIGURATION = """
daemon off; master_process off; pid pid; error_log log;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {
        listen 127.0.0.1:%d ssl;
        ssl_certificate tls.pem; ssl_certificate_key tls.pem;
        location / { proxy_pass http://127.0.0.1:%d; }
    }
}
"""


def missing(program):
    (pytest.fail if os.environ.get("CI") == "1" else pytest.skip)(f"{program} is not installed")


@contextmanager
def nginx(folder, upstream_port):
    """Yield its URL. It terminates TLS, with a certificate that nobody trusts."""
    if _NGINX is None:
        missing("nginx")
    folder.mkdir()
    (folder / "tls.pem").write_bytes(_self_signed())
    port = free_port()
    (folder / "nginx.conf").write_text(_CONFIGURATION % (port, upstream_port))
    server = subprocess.Popen([_NGINX, "-p", folder, "-c", "nginx.conf", "-e", folder / "log"])
    try:
        while not (folder / "pid").exists():  # It writes that once it listens.
            with suppress(subprocess.TimeoutExpired):
                assert server.wait(0.02) is None, (folder / "log").read_text()
        yield f"https://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def _self_signed():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=nginx")
    validity = clock.now(), clock.now() + timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *validity)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.sign(key, hashes.SHA256()).public_bytes(pem) + private
