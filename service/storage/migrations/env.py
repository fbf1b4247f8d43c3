"""Alembic runs this. `Database.migrate` supplies the connection, in a transaction that shuts out other writers."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
