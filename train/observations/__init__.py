"""From what an environment gives to what its agent takes: text, token ids and codes."""
