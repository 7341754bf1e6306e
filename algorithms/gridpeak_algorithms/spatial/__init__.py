"""Searches by distance: nearest neighbours, nearest centres and Lloyd's iteration."""
