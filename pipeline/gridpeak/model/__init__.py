"""The fitted model, its file, and its ids from run to run."""
