"""Plays an exported policy with TensorFlow and gymnasium alone.

python client.py policy CartPole-v1
"""

import sys

import gymnasium
import numpy as np
import tensorflow as tf


def play(path, env, episodes=30, seed=0):
    """The return of each episode. The observation must be a single array."""
    model = tf.saved_model.load(str(path))
    serve = model.signatures["serving_default"]
    inputs = serve.structured_input_signature[1]
    returns = []
    for episode in range(episodes):
        observation, _ = env.reset(seed=seed + episode)
        # Every other input is memory: zeros at first, then the output of the same name.
        state = {
            name: tf.zeros([1, *spec.shape[1:]], spec.dtype)
            for name, spec in inputs.items()
            if name != "observation"
        }
        total, done = 0.0, False
        while not done:
            state = serve(
                observation=tf.constant([observation], inputs["observation"].dtype), **state
            )
            observation, reward, terminated, truncated, _ = env.step(state.pop("action").numpy()[0])
            total, done = total + float(reward), terminated or truncated
        returns.append(total)
    return returns


if __name__ == "__main__":
    episodes = int(sys.argv[3]) if len(sys.argv) > 3 else 30
    print(f"mean return {np.mean(play(sys.argv[1], gymnasium.make(sys.argv[2]), episodes)):.1f}")
