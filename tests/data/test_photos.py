import numpy as np
import pytest
from PIL import Image

from lockstep.data import photos
from lockstep.data.errors import UsageError


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.jpg"), ("RGBA", "a.png"), ("CMYK", "a.jpg"), ("P", "a.gif")]
)
def test_every_mode_opens_as_the_same_rgb(tmp_path, mode, name):
    Image.new("RGB", (8, 8), (102, 102, 102)).convert(mode).save(tmp_path / name)
    pixels = np.asarray(photos.open_photo(tmp_path / name))
    np.testing.assert_allclose(pixels, np.full((8, 8, 3), 102), atol=2)


def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path):
    Image.fromarray(np.array([[0, 20_000, 60_000]], np.uint16)).save(tmp_path / "a.png")
    np.testing.assert_allclose(
        np.asarray(photos.open_photo(tmp_path / "a.png"))[0, :, 0], [0, 85, 255], atol=1
    )


def test_a_photo_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(photos, "MAX_PIXELS", 63)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(UsageError, match=r"a\.png: it has more than the limit"):
        photos.open_photo(tmp_path / "a.png")
