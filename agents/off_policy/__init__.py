"""Agents that learn Q values, from replay or from their latest rollout."""
