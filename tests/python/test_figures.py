"""What `--picture` draws."""

import numpy as np
from PIL import Image
from support import INPUTS, PHOTO, SPEECH, VECTORS, model_of, succeed

MARGIN = 16
TOP = 38  # A panel starts below its label.
CAPTION = 46  # The caption and its margins end the sheet.
INK = (48, 48, 48)


def drawn(folder, model, source, *words):
    succeed("encode", "-m", model, source, *words, "--picture", folder / "figure.png")
    return np.asarray(Image.open(folder / "figure.png").convert("RGB")).astype(int)


def lettered(pixels):
    """The columns that have text."""
    return np.flatnonzero((pixels == INK).all(2).any(0))


def test_the_input_stands_beside_the_rows_under_their_labels(tmp_path):
    source = Image.new("RGB", (300, 200), "red")
    source.paste("blue", (150, 0, 300, 200))
    source.save(tmp_path / "in.png")
    figure = drawn(tmp_path, model_of("qwen2-vl"), tmp_path / "in.png")
    height, width, _ = figure.shape
    left, right, left_rows, right_rows = (figure[height // 2, width * n // 8] for n in (1, 3, 5, 7))
    assert (left.tolist(), right.tolist()) == ([255, 0, 0], [0, 0, 255])
    assert abs(left_rows[0] - right_rows[0]) > 150
    for labels in np.array_split(figure[:TOP], 2, axis=1):
        assert len(lettered(labels)) > 30
    assert len(lettered(figure[-CAPTION:])) > 200


def test_a_pooled_image_is_drawn_alone(tmp_path):
    with_rows = drawn(tmp_path, model_of("siglip"), PHOTO)
    pooled = drawn(tmp_path, model_of("siglip"), PHOTO, "--pool")
    assert pooled.shape[1] == 560 + 2 * MARGIN
    assert np.array_equal(pooled[:-CAPTION], with_rows[:-CAPTION, : pooled.shape[1]])
    assert len(lettered(pooled[-CAPTION:])) > 200


def test_labels_are_whole_beside_a_thin_image(tmp_path):
    Image.new("RGB", (28, 1400), "red").save(tmp_path / "in.png")
    figure = drawn(tmp_path, model_of("qwen2-vl"), tmp_path / "in.png")
    assert lettered(figure).max() < figure.shape[1] - MARGIN
    # The second panel starts after the first label, "Input", and not after the image.
    coloured = np.flatnonzero((figure[TOP + 280] != 255).any(1))
    assert coloured[np.diff(coloured, prepend=0) > 1].tolist() == [MARGIN, 2 * MARGIN + 60]


def test_the_spectrogram_stands_above_the_rows(tmp_path):
    figure = drawn(tmp_path, model_of("voxtral"), INPUTS / "long.flac")
    band = figure[TOP + 240 + TOP : -CAPTION, MARGIN:-MARGIN]
    assert figure[TOP : TOP + 240, 100].std(axis=0).max() > 10
    assert len(band) == 80 and band.std(axis=0).max() == 0 < band[0].std(axis=0).min()


def test_pooled_audio_is_drawn_alone(tmp_path):
    figure = drawn(tmp_path, VECTORS / "embedding-gemma2/model", SPEECH, "--pool")
    assert figure.shape[0] == TOP + 240 + CAPTION
