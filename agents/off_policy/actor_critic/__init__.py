"""Agents whose policy climbs the Q values of critics."""
