"""Environments that are batches already: gymnasium's vector ones, ale-py's and EnvPool's."""
