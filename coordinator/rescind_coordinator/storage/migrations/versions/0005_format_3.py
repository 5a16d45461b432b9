"""Format 3: the fence, when a statement came, refreshes, and names that can be used again."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table("fence", sa.Column("token", sa.String, primary_key=True))
    op.add_column("statements", sa.Column("uptime", sa.Double, nullable=False, server_default="0"))
    op.add_column("statements", sa.Column("log_length", sa.Integer))
    for name in ("members", "earlier"):
        op.add_column("erasures", sa.Column(name, sa.JSON, nullable=False, server_default="[]"))
    op.add_column("erasures", sa.Column("refresh", sa.Integer))
    op.add_column(
        "erasures", sa.Column("settled", sa.Boolean, nullable=False, server_default=sa.false())
    )
    # PostgreSQL gave the constraint this name. In SQLite it has none, and the table is copied.
    as_in_postgresql = {"uq": "%(table_name)s_%(column_0_name)s_key"}
    with op.batch_alter_table("jobs", naming_convention=as_in_postgresql) as jobs:
        jobs.drop_constraint("jobs_name_key", type_="unique")
