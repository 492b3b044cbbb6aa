"""Made-up basketball plays, and the files that people keep plays in."""

import numpy as np

from lockstep.data.plays.play import Play

BASKET = np.array([88.75, 25])


def positions(seed, frames=20, seconds=0.2):
    """[frames, 11, 2]: attackers sway, each with a marker, and the first has the ball."""
    random = np.random.default_rng(seed)
    spots = np.stack([random.uniform(58, 72, 5), np.linspace(7, 43, 5)], 1)
    time = seconds * np.arange(frames)[:, None, None]
    attackers = spots + [6, 3] * np.sin(random.uniform(0.5, 1.2, (5, 2)) * time)
    return np.concatenate([attackers[:, :1] + 0.5, attackers, 0.6 * attackers + 0.4 * BASKET], 1)


def play(seed, frames=20):
    return Play(f"play {seed}", str(seed), positions(seed, frames).astype(np.float32))


def text(points):
    return "".join(
        f"{12 * frame} {100 + point if point else -1} {x:.6f} {y:.6f} "
        f"{'PLAYER' if point else 'BALL'}\n"
        for frame, row in enumerate(points)
        for point, (x, y) in enumerate(row)
    )


def write_plays(folder, games=10, each=2, frames=30):
    folder.mkdir(parents=True, exist_ok=True)
    for game in range(games):
        for number in range(each):
            points = positions([game, number], frames + number, 0.12)
            (folder / f"AAA_BBB_00215{game:05}_1_{number}.5_0.txt").write_text(text(points))
    return folder
