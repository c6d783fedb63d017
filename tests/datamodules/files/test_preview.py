import pickle

import numpy as np
from PIL import Image

from datamodules.files.preview import Preview, Previews, pack_measures, unpack_previews
from tests.folders import photograph


def test_thumbnails_in_a_file_come_back_in_any_order_and_through_a_pickle(monkeypatch):
    monkeypatch.setattr("datamodules.files.preview.MOST_IN_MEMORY", 10)
    given = [Preview.of(Image.new("L", (9, 9), 40 * level)) for level in range(4)]
    previews = Previews(given[:3])
    assert previews[0].thumbnail == given[0].thumbnail
    previews.keep([previews.add(given[3]), 0, 1])
    copied = pickle.loads(pickle.dumps(previews))
    assert [preview.thumbnail for preview in copied] == [given[n].thumbnail for n in (3, 0, 1)]


def test_previews_are_stored_whole():
    preview = Preview.of(photograph(0, (96, 96)), (192, 192))
    (opened,) = unpack_previews([preview.thumbnail], pack_measures([preview]))
    assert all(np.array_equal(*fields) for fields in zip(opened, preview, strict=True))
