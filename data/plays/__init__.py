"""Recorded basketball plays."""
