import json

import gymnasium
import h5py
import label_samples as samples
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.utils.env_checker import check_env
from PIL import Image

from lockstep.data.errors import UsageError
from lockstep.environments.localization import task
from lockstep.environments.localization.dataset.searches import Searches
from lockstep.environments.localization.encoders import encode_words
from lockstep.environments.localization.scores import ious
from lockstep.train import Run, fit

EXPRESSIONS, TEXT = "lockstep/ReferringExpression-v0", "lockstep/TextLocalization-v0"
NO_DOWNLOAD = {"image_encoder": "patches", "image_size": 64, "channels": 8, "augment_to": 0}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on a miniature of RefCOCO, in which only the sentence tells the two boxes apart."""
    folder = tmp_path_factory.mktemp("refcoco")
    run = fit(
        agent="a3c",
        env=EXPRESSIONS,
        logdir=folder / "run",
        data=samples.refcoco(folder / "data"),
        sentence_encoder="words",
        guide_updates=60,
        hidden_sizes=(64,),
        steps=150_000,
        eval_every=0,
        **NO_DOWNLOAD,
    )
    return run, folder / "data/images/mscoco/images/train2014/COCO_train2014_000000000003.jpg"


@pytest.mark.slow
def test_a3c_finds_what_the_sentence_names_in_the_chosen_split(trained):
    run = Run(trained[0].folder.path, baselines=True)
    scores = run.evaluate(split="testA")
    assert (scores["episodes"], scores["accuracy"], scores["still_accuracy"]) == (4, 1, 0)
    assert scores["regression_accuracy"] == 1
    assert scores["shuffled_accuracy"] < 1
    assert Run(run.folder.path, queries=["LEFT *"]).evaluate()["episodes"] == 3
    with pytest.raises(UsageError, match=r"Unknown split 'testC'.*testA, testB"):
        run.evaluate(split="testC")


def test_predict_and_the_export_give_the_same_box_in_pixels(trained, tmp_path):
    run, photo = trained
    Image.open(photo).resize((160, 120)).save(tmp_path / "large.png")
    (tmp_path / "broken.jpg").write_text("")
    broken, found = run.predict(tmp_path, query="the dog", output=tmp_path / "drawn")
    assert "broken.jpg is corrupt" in broken["error"]
    assert ious(found["boxes"], np.array([[96, 60, 144, 108]], "f"))[0, 0] >= 0.5
    drawn = Image.open(tmp_path / "drawn/large.png.boxes.png")
    ys, xs = np.nonzero((np.asarray(drawn) == (255, 59, 141)).all(2))
    np.testing.assert_allclose([xs.min(), ys.min(), xs.max(), ys.max()], found["boxes"][0], atol=2)

    model = tf.saved_model.load(str(run.export(tmp_path / "export")))
    image = np.asarray(Image.open(tmp_path / "large.png"))
    exported = model.signatures["predict"](image=image, sentence=encode_words(["the dog"])[0])
    np.testing.assert_allclose(exported["boxes"], found["boxes"], atol=0.06)
    with pytest.raises(UsageError, match="--query"):
        next(run.predict(photo))


def test_a_run_notices_another_encoder(trained, tmp_path):
    with h5py.File(tmp_path / "own.h5", "w") as file:
        file["sentences/names"], file["sentences/features"] = ["the dog"], np.ones((1, 384))
    run = Run(trained[0].folder.path, features_file=tmp_path / "own.h5")
    with pytest.raises(UsageError, match=r"own\.h5 is no longer the encoder of sentences"):
        next(run.predict(trained[1], query="the dog"))


@pytest.mark.slow
def test_the_original_network_trains_at_full_size_on_the_users_features(tmp_path):
    rng = np.random.default_rng(0)
    with h5py.File(tmp_path / "own.h5", "w") as file:
        file["images/names"] = [f"{index}.png" for index in range(3)]
        file["images/features"] = rng.random((3, 2, 2, 2048))
        file["sentences/names"], file["sentences/features"] = ["cat", "dog"], rng.random((2, 4800))
    gates = []

    def watch(trainer, row):
        gates.append(trainer.agent.model_variables()["policy/0/kernel"].numpy())

    run = fit(
        agent="a3c",
        env=EXPRESSIONS,
        preset="expressions_original",
        logdir=tmp_path / "run",
        data=samples.voc(tmp_path / "data"),
        features_file=tmp_path / "own.h5",
        num_envs=2,
        steps=24,
        eval_every=0,
        hooks=[watch],
    )
    assert gates[0].shape == (4800, 2048)
    assert np.isfinite(gates[-1]).all()
    assert np.mean(gates[-1] != gates[0]) > 0.9
    shapes = {row["name"]: row["shape"] for row in run.inspect()}
    assert shapes["policy/1/kernel"] == [2048 + 50 * 9 + 5, 1024]


def test_dqn_trains_on_pixel_crops_of_words_and_is_filmed(tmp_path):
    run = fit(
        agent="dqn",
        env=TEXT,
        preset="text_original,text_original_words",
        logdir=tmp_path,
        network="standard",
        hidden_sizes=(8,),
        scenes=6,
        grid=16,
        memory_mb=2,
        search_steps=6,
        steps=640,
        log_every=320,
        warmup_steps=64,
        eval_every=640,
    )
    row = json.loads(run.folder.metrics.read_text().splitlines()[-1])
    assert row["agent/loss"] > 0
    assert row["eval/episodes"] == 6
    assert {"eval/precision", "eval/recall", "eval/iou_median", "eval/best_iou_mean"} <= row.keys()
    assert Image.open(run.visualize(tmp_path / "search.gif")).size == (448, 512)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", [EXPRESSIONS, TEXT])
def test_the_plain_environment_passes_gymnasiums_checks(name):
    with gymnasium.make(name, scenes=3, image_size=32, render_mode="rgb_array") as env:
        check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
        env.reset(seed=0)
        before = env.render()
        observation, *_ = env.step(env.unwrapped.action_names.index("cut left"))
        np.testing.assert_allclose(observation["window"], [0.3, 0, 1, 1, 0.7], atol=1e-6)
        assert (env.render() != before).any()


def test_the_cache_recomputes_only_a_changed_photo_and_serves_no_other_encoder(tmp_path, capsys):
    import lockstep.networks

    def computed(**settings):
        options = NO_DOWNLOAD | {"channels": 192, "guide_updates": 0} | settings
        gymnasium.make(
            TEXT,
            networks=lockstep.networks,
            data=tmp_path / "data",
            feature_cache=tmp_path,
            **options,
        ).close()
        return [line for line in capsys.readouterr().out.splitlines() if "Computing" in line]

    samples.voc(tmp_path / "data")
    samples.write(tmp_path / "data/ImageSets/Main/train.txt", "0\n1")
    samples.write(tmp_path / "data/ImageSets/Main/val.txt", "2")
    assert computed() == ["Computing features for 2 of 2 pictures."]
    assert computed() == []
    samples.photo(tmp_path / "data/JPEGImages/1.png", 99)
    assert computed() == ["Computing features for 1 of 2 pictures."]
    assert computed(image_size=32) == ["Computing features for 2 of 2 pictures."]


def test_pages_bring_every_search_into_a_small_memory():
    with gymnasium.make(TEXT, scenes=9, view="pixels", image_size=320, memory_mb=1) as env:
        pages, names = env.unwrapped.task.pages, []
    assert pages.slots == 3
    for step in (0, 300, 600):
        pages.turn(step)
        for slot in range(3):
            view, search = pages.search(slot)
            names.append(view.photo.name)
            np.testing.assert_array_equal(pages.board.maps[slot], view.pixels(320))
            assert search.targets[0].tolist() in pages.board.targets[slot].numpy().tolist()
    assert len(set(names)) == 9


@pytest.mark.parametrize(
    "sentences", [["left cat", "the dog"], ["left cat", "the dog", "right cat"]]
)
def test_views_are_mirrored_only_if_the_users_sentence_vectors_allow(tmp_path, sentences):
    with h5py.File(tmp_path / "own.h5", "w") as file:
        file["sentences/names"], file["sentences/features"] = sentences, np.eye(len(sentences))
    settings = NO_DOWNLOAD | {"augment_to": 4, "features_file": tmp_path / "own.h5"}
    with gymnasium.make(EXPRESSIONS, data=samples.refcoco(tmp_path), **settings) as env:
        mirrored = [view.is_mirrored for view in env.unwrapped.task.training.views]
    assert sum(mirrored) == 2 * ("right cat" in sentences)


def test_the_agent_trains_on_photos_that_its_guide_has_not_seen(tmp_path, monkeypatch):
    import lockstep.networks

    drawn, read = [], Searches.features

    def features(self, views, look=0):
        drawn.append({self.views[index].photo.name for index in views})
        return read(self, views, look)

    monkeypatch.setattr(Searches, "features", features)
    monkeypatch.setattr(task, "_FEWEST_PICTURES", 0)
    settings = {"scenes": 8, "image_size": 32, "guide_updates": 10, "networks": lockstep.networks}
    with gymnasium.make(TEXT, **settings) as env:
        perception = env.unwrapped.task.perception
    first, second, practised = (set().union(*part) for part in (drawn[:5], drawn[5:10], drawn[10:]))
    assert (len(first), len(second), practised) == (8, 6, first - second)
    assert (perception.fitted["guide/0"] != perception.fitted["second_guide/0"]).any()


class Hasty:
    """Triggers at once."""

    def initial_state(self, count):
        return ()

    def best_action(self, observation, state):
        return tf.fill([observation["window"].shape[0]], 12), state


def test_with_a_mirror_the_export_finds_the_boxes_that_are_scored(tmp_path):
    import lockstep.networks

    settings = NO_DOWNLOAD | {"augment_to": 8, "sentence_encoder": "words", "guide_updates": 2}
    data = samples.refcoco(tmp_path)
    with gymnasium.make(EXPRESSIONS, data=data, networks=lockstep.networks, **settings) as env:
        own = env.unwrapped.task
        searches, first = own._choose("testA", 1)
        (trace,) = own._traces(Hasty(), searches, first)
        image, sentence = searches.view(0).photo.load(), searches.items[0].sentence
        find = own.signatures(Hasty())["predict"]
    found = find(
        image=tf.constant(np.asarray(image)), sentence=tf.constant(encode_words([sentence])[0])
    )
    assert own.perception.looks_twice and (trace.boxes[0] != trace.last).any()
    np.testing.assert_allclose(found["boxes"], trace.boxes[trace.kept] * (image.size * 2), atol=0.1)
