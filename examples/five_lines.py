"""Trains on your own environment with your own Keras network, and exports the policy."""

from corridor import Corridor, network

from lockstep.train import fit

run = fit(agent="ppo", env=Corridor, network=network, logdir="corridor_run", steps=30_000)
print(run.evaluate(episodes=100)["return_mean"])
run.export("corridor_policy")
