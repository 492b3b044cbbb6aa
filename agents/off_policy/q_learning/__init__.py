"""Agents that take the action with the highest Q value."""
