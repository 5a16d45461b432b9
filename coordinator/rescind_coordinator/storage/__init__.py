"""The coordinator's state folder and database: tables, migrations, checkpoints and backups."""
