"""The commands, and the job that they share."""
