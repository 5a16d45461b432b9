"""Format 3: personal credentials."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "credentials",
        sa.Column("certificate", sa.String, primary_key=True),
        sa.Column("user", sa.String, nullable=False),
        sa.Column("issued", sa.Double, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
