"""Showing arrays: as text, in notebooks and as plots."""
