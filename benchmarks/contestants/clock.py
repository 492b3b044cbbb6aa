"""What the contestants share: their job, and how steady speed is timed."""

import json
import sys
import time

JOB, START = json.loads(sys.argv[1]), time.perf_counter()
SOLVED, EVALUATE_EVERY, EPISODES = 475, 10_240, 20


class Clock:
    """Call `tick` between updates. The first `skip` calls warm up, and do not count."""

    def __init__(self, skip=2):
        self.marks, self.skip = [], skip

    def tick(self, step):
        """Says whether the time is up, and then prints the steps a second."""
        self.marks.append((time.perf_counter(), step))
        (start, first), (end, last) = (
            self.marks[min(self.skip, len(self.marks)) - 1],
            self.marks[-1],
        )
        if end - start >= JOB["seconds"]:
            print((last - first) / (end - start), flush=True)
        return end - start >= JOB["seconds"]


def time_calls(act):
    """Prints how often a second `act` takes an observation of the job's environment."""
    import gymnasium

    env, observations = gymnasium.make(JOB["env"]), []
    while len(observations) < 1000:
        observations.append(env.reset(seed=len(observations))[0])
    clock, calls = Clock(), 0
    while not clock.tick(calls):
        calls += len(list(map(act, observations)))
    sys.exit()
