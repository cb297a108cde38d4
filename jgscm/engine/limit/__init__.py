"""Finds where one trajectory ends."""
