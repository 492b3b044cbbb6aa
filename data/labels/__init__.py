"""Readers of labelled photos. `dataset.read_dataset` is the way in."""
