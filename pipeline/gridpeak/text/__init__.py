"""A summary as sentences and tables, for the terminal and the report."""
