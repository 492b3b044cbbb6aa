"""Shortest tours by integer programming (Dantzig, Fulkerson and Johnson 1954)."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components, depth_first_order

MAX_EXACT_CITIES = 30


def shortest_tour(distances: np.ndarray) -> np.ndarray:
    """An optimal tour for a symmetric matrix [N, N].

    Every city gets two edges, and each loop that misses cities is forbidden once it turns up.
    """
    size = len(distances)
    if size < 4 or not distances.any():
        return np.arange(size)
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
