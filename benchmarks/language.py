"""Trains on MiniGrid and BabyAI levels with no flag but the agent, the id and the steps.

python benchmarks/language.py --output=runs [--rows=gotodoor,...] [--seeds=1,2,3]

Each policy plays 500 fresh episodes: with their missions, with those of other episodes, and with
missions reworded as it never saw them. The rewordings were written by a language model.
"""

import re

import gymnasium
import numpy as np
from seeded_rows import make_parser
from time_to_score import train

from lockstep.train import Run

MINI_LM = {"sentence_encoder": "hf://sentence-transformers/all-MiniLM-L6-v2"}
# The level, its steps, the return to reach, and further settings.
ROWS = {
    "gotodoor": ("MiniGrid-GoToDoor-5x5-v0", 200_000, 0.95, {}),
    "fetch": ("MiniGrid-Fetch-5x5-N2-v0", 200_000, 0.95, {}),
    "gotolocal": ("BabyAI-GoToLocal-v0", 1_000_000, 0.89, {}),
    "pickuploc": ("BabyAI-PickupLoc-v0", 1_000_000, 0.85, {}),
    "gotodoor-minilm": ("MiniGrid-GoToDoor-5x5-v0", 200_000, None, MINI_LM),
    "fetch-minilm": ("MiniGrid-Fetch-5x5-N2-v0", 200_000, None, MINI_LM),
}
EPISODES = 500
PHRASINGS = ("walk over to the {}", "the {} is the one that I want", "please find the {} for me")
SYNONYMS = {"red": "crimson", "green": "emerald", "blue": "azure", "purple": "violet"}
SYNONYMS |= {"yellow": "golden", "grey": "gray", "door": "doorway", "ball": "sphere"}


def rephrased(mission, episode):
    """Other words around the same thing."""
    return PHRASINGS[episode % len(PHRASINGS)].format(
        re.split(r"\b(?:the|a) ", mission, maxsplit=1)[1]
    )


def with_synonyms(mission, episode):
    return " ".join(SYNONYMS.get(word, word) for word in rephrased(mission, episode).split())


def mean_return(policy, env, first_seed, tell):
    total = 0.0
    for episode in range(EPISODES):
        observation, done = env.reset(seed=first_seed + episode)[0], False
        mission = tell(observation["mission"], episode)
        policy.reset()
        while not done:
            observation, reward, *ended, _ = env.step(policy(observation | {"mission": mission}))
            total, done = total + reward, any(ended)
    return total / EPISODES


def scores(logdir, level, first_seed):
    policy, env = Run(logdir).policy(), gymnasium.make(f"minigrid:{level}")
    others = [env.reset(seed=first_seed - 1 - index)[0]["mission"] for index in range(EPISODES)]
    tellers = (lambda own, _: own, lambda _, episode: others[episode], rephrased, with_synonyms)
    return [mean_return(policy, env, first_seed, tell) for tell in tellers]


def main():
    arguments = make_parser(__doc__, ROWS).parse_args()
    print("| Row | Steps | Target | Each seed | Mean | Shuffled | Rephrased | Synonyms | Seconds |")
    print("|---" * 9 + "|")
    for row in arguments.rows.split(","):
        level, steps, target, more = ROWS[row]
        results = []
        for seed in arguments.seeds.split(","):
            logdir = arguments.output / row / seed
            settings = {"env": level, "steps": steps, "seed": seed} | more | arguments.settings
            run = train(logdir, *(f"--{name}={value}" for name, value in settings.items()))
            results.append([*scores(logdir, level, 10_000 * int(seed)), run["seconds"]])
        *means, seconds = np.mean(results, 0)
        each = ", ".join(f"{result[0]:.3f}" for result in results)
        cells = (
            row,
            f"{steps:,}",
            target or "",
            each,
            *(f"{mean:.3f}" for mean in means),
            round(seconds),
        )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
