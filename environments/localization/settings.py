"""The settings of the two localization tasks."""

import dataclasses
from typing import Any, ClassVar

from ...data.errors import UsageError
from ...data.settings import Need, Settings, equals, given, setting

IMAGE_ENCODER = "hf://timm/resnet18.a1_in1k"
SENTENCE_ENCODER = "hf://sentence-transformers/all-MiniLM-L6-v2"
MAX_OBSERVATION_VALUES = 2**20
_FEATURES = equals("view", "features")
_GUIDE = Need("a guide", lambda run: run.view == "features" and run.guide_updates)


def _fixed(default: Any, help: str, **rules: Any) -> Any:
    return setting(default, help, fixed=True, **rules)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchSettings(Settings):
    """What both tasks have."""

    has_query: ClassVar[bool]

    data: str | None = setting(
        None,
        "A folder of labelled photos, or one label file. Without it, scenes are generated.",
        path=True,
    )
    eval_data: str | None = setting(
        None,
        "Labelled photos for evaluate to report on. They never pick the best checkpoint.",
        path=True,
    )
    images: str | None = setting(
        None,
        "The photos' folder, if it is not near the labels.",
        path=True,
        needs=Need("data or eval_data", lambda run: run.data or run.eval_data),
    )
    held_out_share: float = _fixed(
        0.12,
        "Fraction of the training photos held out when the data has no validation split.",
        low=0.01,
        high=0.5,
        needs=given("data"),
    )
    scenes: int = _fixed(
        8000,
        "Training scenes to generate when there is no data.",
        low=1,
        high=10**6,
        needs=Need("a run without data", lambda run: not run.data),
    )
    augment_to: int = _fixed(
        4000,
        "Add up to 7 shifted, zoomed and mirrored views of each training photo, within this "
        "many pictures in all.",
        low=0,
        needs=given("data"),
    )
    mirror: bool = _fixed(
        True, "Mirror every other view, swapping the words left and right.", needs=given("data")
    )
    baselines: bool = setting(
        False,
        "Make evaluate also score direct box regression and, for expressions, shuffled queries.",
        replaceable=True,
    )

    image_encoder: str | None = _fixed(
        None,
        "A keras-hub backbone by name or folder, or 'patches' for none. By default "
        f"{IMAGE_ENCODER} for photos and patches for generated scenes.",
        path=True,
        built_in=("patches",),
        needs=_FEATURES,
    )
    backbone_stages: tuple[str, ...] = _fixed(
        ("P3", "P4", "P5"),
        "The backbone's levels to use.",
        needs=Need(
            "a pretrained image_encoder",
            lambda run: (
                run.view == "features"
                and (run.image_encoder or (IMAGE_ENCODER if run.data else "patches")) != "patches"
            ),
        ),
    )
    image_size: int = _fixed(
        224, "Side of the square that photos are resized to.", low=32, high=1024
    )
    channels: int | None = _fixed(
        None,
        "Channels of the cached feature map: the stages' principal components. By default 96 "
        "for photos and 24 for generated scenes.",
        low=1,
        high=8192,
        needs=_FEATURES,
    )
    features_file: str | None = setting(
        None, "An HDF5 file of your own image or sentence features.", path=True
    )
    feature_cache: str | None = setting(
        None,
        "A folder for cached features, to share them between runs. By default in the run.",
        path=True,
        needs=_FEATURES,
        written=True,
    )
    memory_mb: int = _fixed(1024, "Memory for the maps that rollouts read, in megabytes.", low=1)
    guide_updates: int = _fixed(
        3000,
        "Maximum supervised updates, in all, of the guides, which turn the features and the query "
        "into the map that the agent sees. With 0 the agent sees the features themselves.",
        low=0,
        needs=_FEATURES,
    )
    box_regressor: bool = _fixed(
        True,
        "Have the guide predict boxes too, and replace each found window by the one nearby.",
        needs=_GUIDE,
    )
    unseen_share: float = _fixed(
        0.25,
        "Fraction of the training photos that a second guide never sees. The agent trains on its "
        "maps of those, which have the errors that guides make on new photos. 0 for one guide.",
        low=0,
        high=0.9,
        needs=_GUIDE,
    )
    guide_noise: float = _fixed(
        0.0,
        "Fraction of channels zeroed for the maps that the agent trains on, so that the guide "
        "makes more errors there.",
        low=0,
        high=0.9,
        needs=_GUIDE,
    )

    view: str = _fixed(
        "features", "What the agent sees in the window.", choices=("features", "pixels")
    )
    grid: int = _fixed(8, "Cells, or pixels, along each side of the view.", low=1, high=512)
    margin: float = _fixed(
        1 / 6,
        "How far the view extends past each edge, as a fraction of the window.",
        low=0,
        high=2,
    )
    history: int = _fixed(4, "Past actions in the observation.", low=1, high=200)
    extras: tuple[str, ...] = _fixed(
        ("window", "clock"),
        "Additional parts of the observation: the window's corners and area, and the time since "
        "the search began.",
        choices=("window", "clock"),
    )
    action_set: str = _fixed("edges", "The set of moves.", choices=("edges", "wu", "caicedo"))
    reward_scheme: str = _fixed(
        "gain",
        "The rewards for moves and triggers.",
        choices=("gain", "commit", "wu", "caicedo", "caicedo_iou"),
    )
    near_starts: float = _fixed(
        0.0,
        "Fraction of training episodes whose window starts near a target. Without them an agent "
        "may learn never to trigger before it gets close enough to benefit.",
        low=0,
        high=1,
    )
    search_steps: int = _fixed(50, "Steps after which an episode is truncated.", low=1, high=10_000)

    @property
    def is_guided(self) -> bool:
        """Whether the agent sees the guide's map."""
        return self.view == "features" and self.guide_updates > 0

    @property
    def feature_channels(self) -> int:
        """`channels`, or its default."""
        return self.channels or (96 if self.data else 24)

    @property
    def trigger_limit(self) -> int:
        """The triggers after which an episode ends."""
        return 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < len(self.backbone_stages) <= self.feature_channels:
            raise UsageError(
                f"backbone_stages={self.backbone_stages} needs one stage or more, "
                "and a channel for each."
            )
        if (
            self.view == "features"
            and self.grid**2 * self.feature_channels > MAX_OBSERVATION_VALUES
        ):
            raise UsageError(
                f"grid={self.grid} and channels={self.feature_channels} give a view of more than "
                f"{MAX_OBSERVATION_VALUES:,} values. Lower one of them."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExpressionSettings(SearchSettings):
    """Finding the box that a sentence describes."""

    has_query: ClassVar[bool] = True

    sentence_encoder: str | None = _fixed(
        None,
        "A keras-hub text embedder by name or folder, or 'words' for none. By default "
        f"{SENTENCE_ENCODER} for photos and words for generated scenes.",
        path=True,
        built_in=("words",),
    )
    query_size: int = _fixed(
        96,
        "Width of the query: the sentence vectors' principal components or, if they are no "
        "wider than this, the vectors padded with zeros.",
        low=1,
        high=16_384,
    )
    queries: tuple[str, ...] = setting(
        (),
        "Evaluate only the sentences that match one of these, such as WBC or 'leftmost *'.",
        repeated=True,
        replaceable=True,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextSettings(SearchSettings):
    """Finding words."""

    has_query: ClassVar[bool] = False

    scenes: int = 2000
    augment_to: int = 7000
    backbone_stages: tuple[str, ...] = ("P3", "P4")
    search_steps: int = 200
    recolour: bool = _fixed(
        True,
        "Shuffle the colour channels of the further views, and make some of them negatives.",
        needs=given("data"),
    )
    max_words: int = _fixed(
        8,
        "Maximum boxes found in one episode. Above 1, a found box is marked, the search starts "
        "again, and an additional action stops it.",
        low=1,
        high=100,
    )
    episode: str = _fixed(
        "word",
        "What a training episode covers: one word, with some others marked as found already, or "
        "the whole image. Evaluation always plays the whole image.",
        choices=("word", "image"),
        needs=Need("max_words above 1", lambda run: run.max_words > 1),
    )

    @property
    def trigger_limit(self) -> int:
        return self.max_words
