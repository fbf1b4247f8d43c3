"""Alembic's migrations. To add one, write `versions/NNNN_what.py` and raise `SCHEMA_REVISION` to match."""
