"""Parsing and printing a network address of the form HOST:PORT."""

import ipaddress
import re
from typing import NamedTuple, Self


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9._-]{1,253})):([0-9]{1,5})", text)
        if not found or int(found[3]) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT")
        return cls((found[1] or found[2]).lower(), int(found[3]))

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.ip.is_loopback if self.ip else self.host == "localhost"

    @property
    def is_wildcard(self) -> bool:
        return bool(self.ip and self.ip.is_unspecified)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
