import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies

from lockstep.networks import word_ids
from lockstep.networks.language.embedding import (
    fixed_sentence_vectors,
    sentence_vectors,
    table_rows,
)

MANUAL = Path(__file__).parents[3] / "docs" / "language.md"
LETTERS = "aZ9é'_, \t\n\u00a0\u3000Жß红のกक्🙂"


@pytest.fixture(scope="module")
def without_tensorflow():
    names = {}
    exec(re.search(r"```python\n(import regex.*?)```", MANUAL.read_text(), re.DOTALL)[1], names)
    return names["word_ids"]


@given(strategies.lists(strategies.text(LETTERS, max_size=30), min_size=1, max_size=3))
def test_word_ids_match_the_manuals_definition(without_tensorflow, sentences):
    expected = [without_tensorflow(sentence, 8) for sentence in sentences]
    assert word_ids(sentences, 8).numpy().tolist() == expected


def test_one_string_is_a_batch_of_one_and_envpools_padding_is_no_word(without_tensorflow):
    assert word_ids("go\0\0", 8).numpy().tolist() == [without_tensorflow("go\0\0", 8)]


def test_words_are_split_in_any_script_and_none_is_lost():
    ids = word_ids(["Go LEFT!", "go  left !", "", "去红门", "x" * 500 + "a", "x" * 500 + "b"], 4)
    assert np.count_nonzero(ids, 1).tolist() == [3, 3, 0, 3, 1, 1]
    assert len(np.unique(ids, axis=0)) == 5


@pytest.mark.parametrize("jit", [False, True])
def test_a_sentence_vector_matches_its_word_by_word_definition(jit):
    random = np.random.default_rng(0)
    table, places = random.normal(size=(2041, 3)), random.normal(size=(6, 2, 3))
    ids = [5000, 9, 9, 4, 77, 77]  # The first 77 marks the end, and the second is padding.
    words = [table[[1 + word % 1021, 1022 + word % 1019]] for word in ids[:-1]]
    sums = (
        sum(words),
        sum(word * place for word, place in zip(words, places, strict=False)),
        sum(word[0] * before[1] for before, word in itertools.pairwise(words)),
    )
    expected = np.concatenate([part.ravel() / np.sqrt(np.mean(part**2)) for part in sums])

    @tf.function(jit_compile=jit)
    def encode(ids):
        return sentence_vectors(table_rows(ids), np.float32(table), np.float32(places))

    np.testing.assert_allclose(encode(tf.constant([ids]))[0], expected, atol=1e-5)


def test_every_order_of_some_words_has_a_vector_of_its_own():
    sentences = [" ".join(words) for words in itertools.permutations("abcde")]
    vectors = fixed_sentence_vectors(table_rows(word_ids([*sentences, ""]))).numpy()
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=-1) + np.eye(len(vectors))
    assert distances.min() > 0.5
