"""What the methods beside FUSED, restrictions, departures and further training need."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("statements", sa.Column("received", sa.Double))
    op.add_column(
        "jobs", sa.Column("wanted_rounds", sa.Integer, nullable=False, server_default="0")
    )
    op.add_column(
        "erasures", sa.Column("restricts", sa.Boolean, nullable=False, server_default=sa.false())
    )
    for table in ("jobs", "erasures"):
        op.add_column(table, sa.Column("own_total", sa.String))
        op.add_column(table, sa.Column("shards", sa.JSON, nullable=False, server_default="[]"))
    for name in ("method", "base", "followed_by"):
        op.add_column("erasures", sa.Column(name, sa.String))
    for name in ("departed", "receipts"):
        op.add_column("erasures", sa.Column(name, sa.JSON, nullable=False, server_default="[]"))
    op.execute(
        "UPDATE erasures SET method = 'fused' "
        "WHERE stage = 'repairing' OR model_after != model_before"
    )
