"""Format 3: which run of a coordinator may use the database."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table("fence", sa.Column("token", sa.String, primary_key=True))
