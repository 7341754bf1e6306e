"""From the user's columns to the points that are clustered, and back."""
