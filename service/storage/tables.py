"""The tables as they are now. A change here needs a migration, and a test checks that the two agree."""

import sqlalchemy as sa

metadata = sa.MetaData()

# Times are seconds since 1970. Nothing bulky belongs in these rows, since SQLite rewrites a row to update it.
jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),  # order of submission
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("name", sa.Text),
    sa.Column("operation", sa.Text, nullable=False),
    sa.Column("seed", sa.BigInteger, nullable=False),
    sa.Column("time_limit_seconds", sa.Double, nullable=False),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("fingerprint", sa.Text),
    sa.Column("status", sa.Text, nullable=False),  # also `deleted`: hidden, and kept only while a job pins it
    sa.Column("turn", sa.Integer, nullable=False),  # the queue is served in order of turn
    sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
    sa.Column("mishaps", sa.Integer, nullable=False, server_default="0"),  # attempts ended by a crash
    sa.Column("worker", sa.Text),
    sa.Column("fraction", sa.Double, nullable=False, server_default="0"),
    sa.Column("phase", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("problem", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Index("jobs_by_owner", "owner", "number"),
    sa.Index("jobs_by_name", "owner", "name", "status", "number"),
    sa.Index("jobs_by_key", "owner", "idempotency_key", unique=True),
    sa.Index("jobs_by_status", "status", "turn", "number"),
    sa.Index("jobs_by_age", "finished_at"),
    sqlite_autoincrement=True,
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("description", sa.Text, nullable=False),
    sa.Column("deleted", sa.Boolean, nullable=False),  # hidden, and kept only while a job pins it
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Index("datasets_by_deleted", "deleted"),
)

# The datasets and fits that a job was accepted with: `reference` is what its request calls the `target`.
pins = sa.Table(
    "pins",
    metadata,
    sa.Column("job_id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("reference", sa.Text, primary_key=True),
    sa.Column("target", sa.Text, nullable=False),
    sa.Index("pins_by_target", "target"),
)

# The bulk of a job or dataset (its `holder`): a request, a result, draws, columns.
chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("part", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

usage = sa.Table(
    "usage",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("stored_bytes", sa.BigInteger, nullable=False),
)

# How many jobs have ever ended each way. Unlike a count of rows it never falls, as Prometheus needs.
outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("operation", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, primary_key=True),
    sa.Column("jobs", sa.BigInteger, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("slots", sa.Integer, nullable=False),
    sa.Column("seen_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)
