import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from PIL import Image

import auditor
from auditor import InputError
from auditor.data.archive import Archive
from auditor.data.dataset import load_dataset
from auditor.data.doubts import doubts_about
from auditor.data.images import ImageFiles
from auditor.data.table import Table

ROWS, COLUMNS = np.mgrid[:24, :32]
GREY = np.uint8(20 + 4 * ROWS + 3 * COLUMNS)
COLOUR = np.dstack([GREY, 255 - GREY, GREY // 2])


def opened(place, *names, **options):
    table = Table.of(pd.DataFrame({"file": names}))
    return ImageFiles(Archive(place), table, table.text("file"), **options)


def turned(image):
    """As a camera on its side saves it."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return image.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("change", [lambda image: (image, {}), turned])
def test_each_format_gives_the_upright_picture(tmp_path, extension, change):
    image, options = change(Image.fromarray(COLOUR))
    image.save(tmp_path / f"a.{extension}", **options)
    pixels = opened(tmp_path, "a").read([0])[0].permute(1, 2, 0).numpy()
    assert np.abs(pixels.astype(int) - COLOUR).mean() < 3


@pytest.mark.parametrize(
    ("mode", "extension"), [("P", "png"), ("RGBA", "png"), ("CMYK", "jpg"), ("CMYK", "tif")]
)
def test_each_mode_gives_its_colours_and_grey_joins_them(tmp_path, mode, extension):
    Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE).save(
        tmp_path / f"a.{extension}"
    )
    Image.fromarray(GREY).convert("LA").save(tmp_path / "b.png")
    colour, grey = opened(tmp_path, "a", "b").read([0, 1]).permute(0, 2, 3, 1).numpy()
    assert np.abs(colour.astype(int) - COLOUR).mean() < 3
    assert (grey == GREY[..., None]).all()


@pytest.mark.parametrize("extension", ["png", "tif"])
@pytest.mark.parametrize("bits", [16, 12])
def test_sixteen_bits_are_neither_clipped_nor_rounded_for_the_model(tmp_path, extension, bits):
    deep = GREY.astype(np.uint16) * 2 ** (bits - 8) + 3
    Image.fromarray(deep).save(tmp_path / f"a.{extension}")
    images = opened(tmp_path, "a")
    (framed,), (original,) = images.read([0]), images.originals((0,))
    assert np.abs(framed[0].numpy().astype(int) - GREY).max() <= 1
    assert original[0].numpy() / 255 == pytest.approx(deep / 65535, rel=1e-6)
    brighter = images.frame.carry(original, framed, framed + 10)
    assert (brighter - original).mean() / 255 * 65535 == pytest.approx(
        10 * 2 ** (bits - 8), rel=0.01
    )


def test_an_edit_of_a_large_image_keeps_its_size_and_its_detail(tmp_path):
    rng = np.random.default_rng(0)
    for name, size in {"a": (1500, 2600), "b": (600, 1024), "c": (300, 200)}.items():
        Image.fromarray(rng.integers(50, 200, size, np.uint8)).save(tmp_path / f"{name}.tif")
    images = opened(tmp_path, "a", "b", "c")
    framed, originals = images.read([0, 1, 2]), images.originals((0, 1, 2))
    assert framed.shape == (3, 1, 150, 256)
    for original, small in zip(originals, framed, strict=True):
        assert images.frame.carry(original, small, small + 7).equal(original + 7)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("set a/été 1.JPG", "set a\\e\u0301te\u0301 1.JPG"),
        ("一/顔.png", "顔"),
        ("x/scan.v2.png", "scan.v2"),
        ("x/IMG_1.PNG", "img_1.png"),
        ("x/a.png", "C:\\data\\photos\\x\\a.png"),
        ("x/a.png", "./x/a.png"),
    ],
)
def test_a_name_finds_its_file_in_a_folder_and_in_a_zip(tmp_path, file, name):
    (path := tmp_path / "photos" / file).parent.mkdir(parents=True)
    Image.fromarray(GREY).save(path)
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.write(path, file)
    assert [opened(tmp_path / each, name).files for each in ("photos", "photos.zip")] == [
        [file]
    ] * 2


def test_all_missing_duplicate_and_corrupt_images_are_listed_with_their_rows(tmp_path):
    for name in ("a.png", "b.png", "b.jpg", "cut.png", "twice.png"):
        Image.fromarray(GREY).save(tmp_path / name)
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:60])
    (tmp_path / "text.png").write_text("no image")
    with pytest.raises(InputError) as error:
        opened(
            tmp_path, "a", "gone", "b", "cut", "twice", "lost", "text", "twice.png", thorough=True
        )
    missing, ambiguous, duplicate, corrupt = error.value.problems
    assert "row 1, column 'file': 'gone' is not in" in missing
    assert "row 5 ('lost')" in missing
    assert "'b' fits several files" in ambiguous
    assert "'twice' is listed more than once, and so too in row 7" in duplicate
    assert "'cut' is not a readable image, and so too in row 6 ('text')" in corrupt


def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path):
    content = io.BytesIO()
    Image.new("1", (9000, 9000)).save(content, "png")
    (tmp_path / "a.png").write_bytes(content.getvalue()[:100])
    with pytest.raises(InputError, match="over the limit of 64,000,000 pixels"):
        opened(tmp_path, "a")


def test_identical_images_are_named_and_count_once(table):
    images = toy.pixels(table.head(100))
    images[2], images[6] = images[0], images[5]
    config = auditor.load_config(toy.make_config())
    dataset = load_dataset(config, table=table.head(100), images=images)
    across, within = doubts_about(dataset)
    assert "both sides of the split, in rows (0, 2)" in across
    assert "in rows (5, 6)" in within
    assert len({*dataset.audited.clusters}) == len(dataset.audited) - 1


def test_the_model_meets_mixed_sizes_as_they_are(tmp_path, table):
    config, seen = toy.write_folder(tmp_path, table.head(700)), set()
    for row, path in enumerate(sorted((tmp_path / "images").iterdir())):
        size = [(16, 16), (16, 16), (48, 32)][row % 3]
        Image.open(path).resize(size, Image.Resampling.NEAREST).save(path)

    def model(images):
        seen.add(tuple(images.shape[2:]))
        return toy.biased()(torch.nn.functional.adaptive_avg_pool2d(images, 16))

    auditor.audit(
        config,
        tmp_path / "out",
        model=model,
        generator=toy.Oracle(lambda real, wanted: wanted.rename(index=lambda row: row - 2)),
    )
    results = json.loads((tmp_path / "out/results.json").read_text())
    unmarked = table.head(700).query("split == 'test' and mark == 'no'")
    assert seen == {(16, 16), (32, 48)}
    assert results["data"]["is_reframed"]
    bias = results["tests"][0]["generator_bias"]["estimate"]
    assert bias == pytest.approx((unmarked.label == "no").mean(), abs=0.02)


def test_a_path_into_another_folder_is_not_taken_for_this_one(tmp_path):
    (folder := tmp_path / "train/images").mkdir(parents=True)
    Image.fromarray(GREY).save(folder / "1.png")
    assert opened(folder, "train/images/1.png").files == opened(folder, folder / "1.png").files
    with pytest.raises(InputError, match="is not in"):
        opened(folder, "test/images/1.png")


def test_an_image_that_changes_under_the_job_stops_it(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    images = opened(tmp_path, "a")
    Image.fromarray(GREY + 1).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="changed while the job ran"):
        images.read([0])
