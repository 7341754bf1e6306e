"""How good a clustering is, and summary.json."""
