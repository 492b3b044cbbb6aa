"""Shortest tours: most by branch and bound, and the rest by integer programming."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components, depth_first_order

MAX_EXACT_CITIES = 30
_LEVELS, _BARRED = 8, 1e3


def _one_trees(costs: np.ndarray) -> np.ndarray:
    """The edges [2, B, N] of a least tree over all cities but the first, and that one's least two.

    A tour is such a graph, so if the cheapest one is a tour, no tour is shorter.
    """
    count, size, _ = costs.shape
    rows, edges = np.arange(count), np.zeros((2, count, size), int)
    edges[1, :, :2] = 1 + np.argpartition(costs[:, 0, 1:], 1)[:, :2]
    gaps, joined = np.full((count, size), np.inf), np.zeros((count, size))
    nearest, city = np.zeros((count, size), int), np.ones(count, int)
    joined[:, 0] = np.inf
    for edge in range(2, size):
        joined[rows, city] = gaps[rows, city] = np.inf
        offers = costs[rows, city] + joined
        nearest = np.where(offers < gaps, city[:, None], nearest)
        gaps = np.minimum(gaps, offers)
        city = gaps.argmin(1)
        edges[:, :, edge] = nearest[rows, city], city
    return edges


def _follow(edges: np.ndarray) -> np.ndarray:
    """The tour that edges [2, N] make."""
    size = edges.shape[1]
    neighbours = edges[::-1].ravel()[np.argsort(edges.ravel())].reshape(size, 2).tolist()
    tour = [0, neighbours[0][0]]
    while len(tour) < size:
        tour.append(sum(neighbours[tour[-1]]) - tour[-2])
    return np.array(tour)


def _ascend(costs: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lower bounds [B] on the tours, with the last 1-trees' edges and their degrees less 2 [B, N].

    A toll on a city changes all tours alike. Tolls rise where the 1-tree has too many edges, until
    it is a tour (Held and Karp 1971). They sum to 0, and are added to `costs` in place.
    """
    count, size, _ = costs.shape
    bounds, edges = np.full(count, -np.inf), np.zeros((2, count, size), int)
    excess, drift, left = np.zeros((count, size), int), np.zeros((count, size)), np.arange(count)
    for step in steps:
        edges[:, left] = trees = _one_trees(costs[left])
        bounds[left] = np.maximum(bounds[left], costs[left[:, None], *trees].sum(1))
        places = trees + size * np.arange(len(left))[:, None]
        excess[left] = np.bincount(places.ravel()).reshape(-1, size) - 2
        left = left[excess[left].any(1)]
        if not len(left):
            break
        drift[left] = 0.3 * drift[left] + 0.7 * step * excess[left]
        costs[left] += drift[left, :, None] + drift[left, None]
    return bounds, edges, excess


def _branch(costs: np.ndarray, edges: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Three copies of each matrix, each without one of three edges that meet: no tour has all."""
    meeting = (edges == excess.argmax(1)[:, None]).any(0)
    chosen = np.argsort(~meeting, kind="stable")[:, :3]
    first, second = np.take_along_axis(edges, chosen[None], 2).reshape(2, -1)
    copies, rows = costs.repeat(3, 0), np.arange(len(first))
    copies[rows, first, second] = copies[rows, second, first] = _BARRED
    return copies


def shortest_tours(distances: np.ndarray) -> np.ndarray:
    """Optimal tours [B, N] for symmetric matrices [B, N, N], by branch and bound on all at once."""
    count, size, _ = distances.shape
    tours, lengths = np.tile(np.arange(size), (count, 1)), np.full(count, np.inf)
    owners = np.flatnonzero(distances.any((1, 2)) & (size > 3))
    costs = distances[owners] / distances[owners].mean((1, 2), keepdims=True)
    for steps in [np.geomspace(0.06, 0.002, 80), *[np.geomspace(0.02, 0.002, 30)] * _LEVELS]:
        # Ties, as on a grid, leave the branches growing.
        if not 0 < len(owners) <= 8 * count + 100:
            break
        bounds, edges, excess = _ascend(costs, steps)
        for index in np.flatnonzero(~excess.any(1)):
            if bounds[index] < lengths[owner := owners[index]]:
                tours[owner], lengths[owner] = _follow(edges[:, index]), bounds[index]
        is_open = excess.any(1) & (bounds < lengths[owners] - 1e-9)
        costs = _branch(costs[is_open], edges[:, is_open], excess[is_open])
        owners = owners[is_open].repeat(3)
    for owner in np.unique(owners):
        tours[owner] = _integer_program(distances[owner])
    return tours


def _integer_program(distances: np.ndarray) -> np.ndarray:
    """An optimal tour for one matrix (Dantzig, Fulkerson and Johnson 1954).

    Every city gets two edges, and each loop that misses cities is forbidden once it turns up.
    """
    size = len(distances)
    first, second = np.triu_indices(size, 1)
    # The solver's tolerances are absolute.
    costs = distances[first, second] * (1000 / distances.max())
    cities = np.arange(size)[:, None]
    constraints = [LinearConstraint((first == cities) | (second == cities), 2, 2)]
    # Fractional edges solve several times faster, and mostly come out whole anyway.
    whole = False
    while True:
        used = milp(
            costs,
            constraints=constraints,
            integrality=int(whole),
            bounds=Bounds(0, 1),
            options={"mip_rel_gap": 0, "presolve": False},
        ).x
        graph = np.zeros((size, size))
        graph[first, second] = used > 1e-5
        count, loop = connected_components(graph, directed=False)
        if count > 1:
            inside = loop == np.arange(count)[:, None]
            constraints.append(LinearConstraint(inside[:, first] != inside[:, second], 2))
        elif graph.sum() == size:
            return depth_first_order(graph, 0, directed=False, return_predecessors=False)
        else:
            whole = True
