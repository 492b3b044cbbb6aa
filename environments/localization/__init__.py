"""Moving a window onto the thing that a sentence describes, or onto words."""
