"""When each feed last wrote, what it could not store, and what each delete removed, and when."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "feeds",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("resource_type", sa.Text(), nullable=False),
        sa.Column("heard_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", "resource_type"),
    )
    op.create_table(
        "deletions",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("delivery", sa.Text(), nullable=False),
        sa.Column("last_updated", sa.Double(), nullable=True),
        sa.Column("version_id", sa.Text(), nullable=True),
        sa.Column("deleted_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("key", "delivery"),
    )
    op.add_column("resources", sa.Column("deleted_at", sa.Double(), nullable=True))
    # A revision is the time of its write, in microseconds.
    op.execute("UPDATE resources SET deleted_at = revision / 1000000.0 WHERE deleted")
    op.create_table(
        "refusals",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("resource_type", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", "owner", "resource_type"),
    )
    op.create_index("refusals_by_owner", "refusals", ["owner"])
