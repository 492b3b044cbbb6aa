"""Words as ids, and the layer that learns what they mean."""
