"""The permutation tasks as the run loop sees them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ...data.errors import UsageError, unknown
from ...data.files.outputs import write_text
from ...data.files.text import read_text
from ...data.instances.arrays import MAX_FEATURES, InstanceLayout, read_instances
from ...data.loops import compiled
from ...data.problems import Problems
from ..episodes import summarize_episodes
from ..task import Policy, Task, TaskContext
from .curves import Curves
from .custom import CustomProblem
from .environment import PermutationBatch
from .prediction import input_files, is_tsplib, predict_tsplib
from .problem import Problem
from .settings import PermutationSettings
from .solving import batches, compare_with_search, propose
from .splits import InstanceSplits
from .standard import STANDARD, Tsp


def _problem(context: TaskContext) -> Problem:
    arguments, callables = context.env_kwargs, context.callables
    if context.name not in STANDARD:
        if context.settings.data and context.settings.generator:
            raise UsageError("Instances come from --data or from --generator. Leave one out.")
        return CustomProblem(callables.get("reward"), callables.get("generator"), arguments)
    for name in arguments.keys() - {"size"}:
        raise unknown(f"argument of {context.name}", name, ["size"])
    return STANDARD[context.name](**arguments)


class PermutationTask(Task):
    """Scores, pictures and predictions for any `Problem`."""

    frames_per_second = 0.5

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._settings: PermutationSettings = context.settings
        self._problem = _problem(context)
        self.score, self.higher_is_better = self._problem.measure, self._problem.sign > 0
        self._splits = InstanceSplits(self._problem, self._settings.data, context.say)
        self._layout_file = context.folder / "layout.json"
        self._environment: PermutationBatch | None = None
        self._curves: Curves | None = None
        self._solved: dict[tuple, np.ndarray] = {}

    def make_environment(self, num_envs: int, max_episode_steps: int | None) -> PermutationBatch:
        environment = PermutationBatch(self._context.name, self._problem, self._splits, num_envs)
        # A broken reward function or test file should stop the run before it starts.
        self._problem.value(environment.instances[0], np.arange(environment.instances.shape[-2]))
        layout = self._splits.layout()
        if self._settings.eval_data:
            read_instances(Path(self._settings.eval_data), layout)
        self._environment = environment
        self._follow_rewards()
        return environment

    def on_training_start(self, step: int, replicas: int) -> None:
        layout = json.dumps(self._splits.layout()._asdict())
        write_text(self._context.writable(self._layout_file.name), layout)
        self._curves = Curves(self._context, step, replicas)
        self._follow_rewards()

    def _follow_rewards(self) -> None:
        if self._environment and self._curves:
            self._environment.on_rewards = self._curves.add_batch

    def _layout(self) -> InstanceLayout:
        """What the network was trained on. This needs neither the data nor the generator."""
        if self._problem.layout:
            return self._problem.layout
        try:
            saved = json.loads(read_text(self._layout_file, max_bytes=MAX_FEATURES * 1000))
            return InstanceLayout(
                bool(saved["pairing"]), int(saved["features"]), list(saved["columns"])
            )
        except ValueError, KeyError, TypeError, OverflowError, RecursionError:
            raise UsageError(
                f"{self._layout_file} is missing or damaged. Resume training to mend it."
            ) from None

    def _read(self, path: Path) -> list[np.ndarray]:
        return read_instances(path, self._layout(), self._context.say)[0]

    def _instances(self, split: str | None, count: int | None) -> Sequence[np.ndarray]:
        if self._settings.eval_data and split in (None, "test"):
            return self._read(Path(self._settings.eval_data))[:count]
        return list(self._splits.instances(split or "test", count))

    def _optima(self, batch: np.ndarray) -> np.ndarray:
        """The best values there are, or NaN if no exact method is in reach."""
        key, problem = (batch.shape, hashlib.sha256(batch.tobytes()).digest()), self._problem
        if key not in self._solved:
            best = problem.solve(batch)
            rewards = np.full(len(batch), np.nan) if best is None else problem.reward(batch, best)
            self._solved[key] = problem.sign * rewards
        return self._solved[key]

    def _search(self, instance: np.ndarray, proposal: np.ndarray) -> tuple[np.ndarray, dict]:
        search = partial(self._problem.refine, instance, budget=self._settings.search_budget)
        value = partial(self._problem.value, instance)
        return compare_with_search(proposal, search, value, self._context.seed)

    def evaluate(
        self, policy: Policy, *, split: str | None, episodes: int | None
    ) -> dict[str, Any]:
        problem, instances = self._problem, self._instances(split, episodes)
        proposals, rewards = [], []
        for batch in batches(instances):
            proposals += list(permutations := propose(policy, batch))
            rewards += list(problem.reward(batch, permutations))
        values = problem.sign * np.array(rewards)
        result = summarize_episodes(rewards, np.ones(len(rewards)))
        result[problem.measure] = float(values.mean())
        optima = np.concatenate([self._optima(batch) for batch in batches(instances)])
        if not np.isnan(optima).any():
            worse, better = (values, optima) if self.higher_is_better else (optima, values)
            ratios = np.divide(worse, better, out=np.ones(len(values)), where=better != 0)
            result |= {
                "optimum_mean": float(optima.mean()),
                "optimality_ratio": float(ratios.mean()),
            }
        if self._curves and split == "validation":
            self._curves.add_validation(np.array(rewards))
            self._curves.save()
        elif count := min(self._settings.search_episodes, len(instances)):
            searched = map(self._search, instances[:count], proposals[:count], strict=True)
            searches = [found for _, found in searched]
            result["search_episodes"] = count
            for name in searches[0]:
                result[f"search_{name}"] = float(np.mean([found[name] for found in searches]))
        return result

    def frames(self, policy: Policy, *, split: str | None, episodes: int) -> Iterator[np.ndarray]:
        """Each solution, beside the `soft_matrix` of `policy.describe` if that gives one."""
        from .pictures import picture

        problem = self._problem
        for index, instance in enumerate(self._instances(split, episodes)):
            (permutation,) = propose(policy, instance[None])
            matrices = policy.describe(instance[None], ()).get("soft_matrix")
            soft = None if matrices is None else np.asarray(matrices)[0]
            value, (optimum,) = problem.value(instance, permutation), self._optima(instance[None])
            title = f"Instance {index}: {problem.measure.replace('_', ' ')} {value:.4g}"
            title += "" if np.isnan(optimum) else f" (best {optimum:.4g})"
            yield picture(problem, instance, permutation, soft, title)

    def predict(self, policy: Policy, path: Path, refine: bool = False) -> Iterator[dict[str, Any]]:
        with Problems("files") as problems:
            for file in input_files(path, self._context.say):
                with problems.noting(file.name):
                    yield from self._predict_file(policy, file, refine)

    def _predict_file(self, policy: Policy, file: Path, refine: bool) -> Iterator[dict]:
        if not is_tsplib(file):
            yield from self._predict_instances(policy, file, refine)
        elif isinstance(self._problem, Tsp):
            yield predict_tsplib(policy, file, refine, self._context.seed)
        else:
            raise UsageError(f"{file} is a TSPLIB file, which needs a run of lockstep/Tsp-v0.")

    def _predict_instances(self, policy: Policy, file: Path, refine: bool) -> Iterator[dict]:
        problem = self._problem
        can_score = not isinstance(problem, CustomProblem) or problem.function is not None
        instances = self._read(file)
        proposals = (row for batch in batches(instances) for row in propose(policy, batch))
        for index, (instance, permutation) in enumerate(zip(instances, proposals, strict=True)):
            values = {}
            if refine:
                permutation, values = self._search(instance, permutation)
            elif can_score:
                values = {"network": problem.value(instance, permutation)}
            result = {"input": str(file), "instance": index, "permutation": permutation.tolist()}
            yield result | ({problem.measure: values} if values else {})

    def signatures(self, policy: Policy) -> dict[str, Any]:
        def predict(instances: tf.Tensor) -> dict[str, tf.Tensor]:
            return {"permutation": policy.best_action(instances, ())[0]}

        spec = tf.TensorSpec((None, *self._layout().shape(None)), name="instances")
        return {"predict": compiled(predict, xla=False).get_concrete_function(spec)}
