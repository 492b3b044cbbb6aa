"""Starting runs: one, its replicas, or a series of seeds or trials on all cores."""
