import itertools
import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.distance import cdist
from scipy.stats import kendalltau

import lockstep.environments  # noqa: F401
from lockstep.data.errors import UsageError
from lockstep.environments.permutations import exact_tour
from lockstep.environments.permutations.custom import CustomProblem
from lockstep.environments.permutations.splits import InstanceSplits
from lockstep.environments.permutations.standard import Matching, Sort, Tsp

DEFINITIONS = {
    Sort: lambda items, order: kendalltau(items[order, 0], range(len(order))).statistic,
    Matching: lambda sets, order: sum(map(math.dist, sets[0], sets[1][order], strict=True)),
    Tsp: lambda points, order: (
        -sum(math.dist(points[order[k - 1]], points[order[k]]) for k in range(len(order)))
    ),
}


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_rewards_match_their_definitions(kind):
    random = np.random.default_rng(0)
    instances, orders = kind(9).draw(random, 6), np.argsort(random.random((6, 9)))
    expected = list(map(DEFINITIONS[kind], instances, orders, strict=True))
    np.testing.assert_allclose(kind(9).reward(instances, orders), expected, atol=1e-12)


@pytest.mark.parametrize("kind", DEFINITIONS)
@pytest.mark.parametrize("size", [2, 4, 7])
def test_optima_match_brute_force(kind, size):
    problem, orders = kind(size), np.array(list(itertools.permutations(range(size))))
    instances = problem.draw(np.random.default_rng(size), 10)
    best = [problem.reward(instance[None], orders).max() for instance in instances]
    np.testing.assert_allclose(problem.reward(instances, problem.solve(instances)), best)


def test_branch_and_bound_agrees_with_integer_programming():
    random = np.random.default_rng(0)
    on_a_grid = random.integers(0, 4, (3, 16, 2))
    instances = np.concatenate([Tsp(16).draw(random, 25), on_a_grid])
    branched = Tsp().solve(instances)
    assert (np.sort(branched) == np.arange(16)).all()
    programmed = [exact_tour._integer_program(cdist(points, points)) for points in instances]
    np.testing.assert_allclose(
        Tsp().reward(instances, branched), Tsp().reward(instances, np.array(programmed))
    )


def test_optimal_tours_match_dynamic_programming():
    for points in Tsp(11).draw(np.random.default_rng(3), 8):
        paths = {(1, 0): 0.0}
        for _ in range(10):
            longer = {}
            for ((seen, last), length), city in itertools.product(paths.items(), range(11)):
                if not seen >> city & 1:
                    key, total = (seen | 1 << city, city), length + math.dist(*points[[last, city]])
                    longer[key] = min(total, longer.get(key, math.inf))
            paths = longer
        best = min(length + math.dist(*points[[last, 0]]) for (_, last), length in paths.items())
        assert Tsp().value(points, Tsp().solve(points[None])[0]) == pytest.approx(best)


def test_ties_do_not_lower_a_sorted_lists_tau():
    assert Sort().value(np.array([[1.0], [1.0], [2.0]]), np.arange(3)) == 1


@pytest.mark.parametrize("name", ["Sort", "Matching", "Tsp"])
def test_gymnasium_accepts_the_environments(name):
    env = gymnasium.make(f"lockstep/{name}-v0", size=4, render_mode="rgb_array").unwrapped
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.render().shape == (480, 480, 3)
    assert env.step([3, 1, 0, 2])[2]
    with pytest.raises(UsageError, match=r"not in Permutation\(4\)"):
        env.step([0, 0, 1, 2])


def test_drawn_splits_are_fixed_and_apart():
    test = InstanceSplits(Tsp(), None).instances("test")
    assert len(test) == 1000
    np.testing.assert_array_equal(InstanceSplits(Tsp(), None).instances("test", 5), test[:5])
    assert not np.isin(InstanceSplits(Tsp(), None).instances("validation"), test).any()
    assert not np.isin(Tsp().draw(np.random.default_rng(0), 1000), test).any()


def test_training_never_draws_a_files_held_out_instances(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(120).reshape(30, 2, 2))
    splits = InstanceSplits(Tsp(), str(tmp_path / "a.npy"))
    parts = [splits.instances("test"), splits.instances("validation")]
    parts.append(np.unique(splits.draw(np.random.default_rng(0), 1000), axis=0))
    assert [len(part) for part in parts] == [3, 3, 24]
    assert sorted(np.concatenate(parts).flat) == list(range(120))


@pytest.mark.parametrize(
    ("reward", "cause"),
    [
        (lambda *_: 1 / 0, "(?s)ZeroDivisionError.*test_problems.py"),
        (lambda *_: np.float32("nan"), "returned nan"),
        (lambda *_: None, "returned None"),
        (lambda instance, _: instance, "returned array"),
        (None, "--reward"),
    ],
)
def test_a_broken_reward_function_is_explained(reward, cause):
    with pytest.raises(UsageError, match=cause):
        CustomProblem(reward).value(np.zeros((3, 1)), np.arange(3))


def test_a_reward_function_cannot_change_its_arguments():
    def reward(instance, permutation):
        instance += 1
        permutation.sort()
        return 0

    instance, permutation = np.zeros((2, 1)), np.array([1, 0])
    CustomProblem(reward).value(instance, permutation)
    assert (instance.sum(), permutation.tolist()) == (0, [1, 0])


@pytest.mark.parametrize(
    ("generator", "cause"),
    [
        (lambda rng: rng.missing, "AttributeError"),
        (lambda rng: np.full((3, 1), np.nan), "holds nan"),
        (lambda rng: rng.random(3), r"shape \[3\]"),
        (lambda rng: rng.random((rng.integers(2, 99), 1)), "one number of items"),
    ],
)
def test_a_broken_generator_is_explained(generator, cause):
    with pytest.raises(UsageError, match=cause):
        CustomProblem(None, generator).draw(np.random.default_rng(0), 4)
