"""Format 3: which run of a coordinator may use the database, and when a statement came."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table("fence", sa.Column("token", sa.String, primary_key=True))
    op.add_column("statements", sa.Column("uptime", sa.Double, nullable=False, server_default="0"))
    op.add_column("statements", sa.Column("log_length", sa.Integer))
