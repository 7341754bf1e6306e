"""From Arrow tables to points: sources, parts, and reading them in batches."""
