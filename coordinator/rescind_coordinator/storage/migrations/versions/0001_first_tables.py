"""The log, silos, their statements, jobs and erasures."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "log",
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("line", sa.String, nullable=False),
    )
    op.create_table(
        "silos",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("key", sa.String, nullable=False, unique=True),
        sa.Column("head", sa.JSON),
    )
    op.create_table(
        "statements",
        sa.Column("silo", sa.String, sa.ForeignKey("silos.name"), primary_key=True),
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("subject", sa.String, primary_key=True),
        sa.Column("line", sa.String, nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("document", sa.LargeBinary, nullable=False),
        sa.Column("stage", sa.String, nullable=False),
        sa.Column("rounds", sa.Integer, nullable=False),
        sa.Column("model", sa.String),
    )
    op.create_table(
        "erasures",
        sa.Column("job", sa.String, sa.ForeignKey("jobs.digest"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("requests", sa.JSON, nullable=False),
        sa.Column("stage", sa.String, nullable=False),
        sa.Column("model_before", sa.String),
        sa.Column("model_after", sa.String),
        sa.Column("seed", sa.LargeBinary, nullable=False),
        sa.Column("layers", sa.JSON, nullable=False),
        sa.Column("adapter", sa.String),
        sa.Column("rounds", sa.Integer, nullable=False),
        sa.Column("upload_bytes", sa.BigInteger, nullable=False),
        sa.Column("download_bytes", sa.BigInteger, nullable=False),
        sa.Column("check", sa.JSON, nullable=False),
        sa.Column("confirmations", sa.JSON, nullable=False),
    )
