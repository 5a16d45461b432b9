"""Copies of the ledgers, the console's users, invitations, and what revocation needs."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("silos", sa.Column("generation", sa.Integer, nullable=False, server_default="0"))
    op.add_column(
        "silos", sa.Column("revoked", sa.Boolean, nullable=False, server_default=sa.false())
    )
    for name in ("certified_until", "last_seen"):
        op.add_column("silos", sa.Column(name, sa.Double))
    op.create_table(
        "ledger_lines",
        sa.Column("silo", sa.String, sa.ForeignKey("silos.name"), primary_key=True),
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("line", sa.String, nullable=False),
    )
    op.create_table(
        "invitations",
        sa.Column("silo", sa.String, primary_key=True),
        sa.Column("certificate", sa.String, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Column("used_by", sa.String),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("password", sa.String),
    )
