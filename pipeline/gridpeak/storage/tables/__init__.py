"""Delta and Iceberg tables. Their libraries read the log, and the rows stream as from any file."""
