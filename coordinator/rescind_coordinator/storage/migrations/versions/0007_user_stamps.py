"""Format 3: a stamp that tells each saving of a user from the others."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("users", sa.Column("stamp", sa.String, nullable=False, server_default=""))
