"""Basketball from recorded plays: a defence task and a two-team game."""
