"""How both ends set up gRPC. There is no plaintext mode."""

from dataclasses import dataclass, field

import grpc
from google.protobuf.message import Message

_PING_MS = 20_000
_MESSAGE_PREFIX_BYTES = 5
_CHUNK_FIELDS_BYTES = 6

# One setting for both ends: pings keep idle links through firewalls, and the server must allow
# them more often than the client sends them, or it hangs up.
_KEEPALIVE = (
    ("grpc.keepalive_time_ms", _PING_MS),
    ("grpc.keepalive_timeout_ms", _PING_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", _PING_MS // 2),
)


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """All three in PEM."""

    authority: bytes
    certificate: bytes
    key: bytes = field(repr=False)


def dial(address: str, credentials: Credentials) -> grpc.aio.Channel:
    tls = grpc.ssl_channel_credentials(
        credentials.authority, credentials.key, credentials.certificate
    )
    # A proxy named in the environment cannot reach this machine's loopback.
    proxied = not address.startswith("127.0.0.1:")
    options = [*_KEEPALIVE, ("grpc.enable_http_proxy", int(proxied))]
    return grpc.aio.secure_channel(address, tls, options)


def listen(address: str, credentials: Credentials) -> tuple[grpc.aio.Server, int]:
    """Return a server, not yet started, that demands a client certificate, and its port."""
    server = grpc.aio.server(options=[*_KEEPALIVE, ("grpc.so_reuseport", 0)])
    tls = grpc.ssl_server_credentials(
        [(credentials.key, credentials.certificate)],
        credentials.authority,
        require_client_auth=True,
    )
    return server, server.add_secure_port(address, tls)


def wire_bytes(message: Message) -> int:
    """Return what a message takes in a gRPC stream, before HTTP/2 and TLS frame it."""
    return _MESSAGE_PREFIX_BYTES + message.ByteSize()


def piece_bytes(piece: bytes) -> int:
    """Return the same for a chunk, to within a few bytes. To size it, protobuf would copy it."""
    return _MESSAGE_PREFIX_BYTES + _CHUNK_FIELDS_BYTES + len(piece)
