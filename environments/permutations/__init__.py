"""One-step tasks whose action is a permutation: sorting, matching, tours, and the user's own."""
