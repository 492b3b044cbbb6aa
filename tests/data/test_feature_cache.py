import numpy as np
import pytest

from lockstep.data.feature_cache import FeatureCache

KEYS = [str(number) for number in range(20)]


def test_an_interrupted_fill_resumes_and_only_new_keys_are_computed(tmp_path):
    computed = []

    def compute(indices):
        computed.extend(indices)
        return np.array(indices)[:, None] * np.ones(3)

    def interrupt(indices):
        if computed:
            raise KeyboardInterrupt
        return compute(indices)

    with pytest.raises(KeyboardInterrupt):
        FeatureCache(tmp_path / "a.h5", [3], print).fill(KEYS, interrupt)
    cache = FeatureCache(tmp_path / "a.h5", [3], print)
    assert cache.read(cache.fill(KEYS, compute))[:, 0].tolist() == computed == list(range(20))
    cache.fill([*KEYS[:5], "changed", *KEYS[6:]], compute)
    assert computed[20:] == [5]


def test_a_damaged_cache_is_made_again(tmp_path):
    (tmp_path / "a.h5").write_bytes(b"cut off")
    said = []
    cache = FeatureCache(tmp_path / "a.h5", [1], said.append)
    assert cache.read(cache.fill(["a"], lambda _: np.array([[4.0]]))).tolist() == [[4.0]]
    assert "a.h5 is damaged" in said[0]
