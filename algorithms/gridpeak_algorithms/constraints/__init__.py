"""Must-link and cannot-link constraints."""
