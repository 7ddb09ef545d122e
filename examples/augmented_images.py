"""Trains a small network on JPEG files with random crops and flips, in a `fit` that resumes.

    python examples/augmented_images.py [--images=FOLDER]

The folder has a subfolder of JPEG or PNG files for each class. Without one, the program draws some
discs and squares. Kill it, and run it again with the same --output: it goes on at the same batch.
"""

import random
import tempfile
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from absl import app, flags
from PIL import Image, ImageDraw

import tfsnap

IMAGES = flags.DEFINE_string("images", None, "A folder with a subfolder for each class.")
OUTPUT = flags.DEFINE_string("output", None, "Where to write; by default a new temporary folder.")
EPOCHS = flags.DEFINE_integer("epochs", 6, "Passes over the training set.", lower_bound=1)
SIZE = 32


def draw_pictures(folder: Path) -> Path:
    rng = random.Random(0)
    for number in range(1200):
        shape = ("ellipse", "rectangle")[number % 2]
        image = Image.new("RGB", (rng.randint(90, 110), rng.randint(90, 110)))
        box = [rng.randint(20, 30), rng.randint(20, 30), rng.randint(60, 70), rng.randint(60, 70)]
        getattr(ImageDraw.Draw(image), shape)(box, tuple(rng.choices(range(128, 256), k=3)))
        (folder / shape).mkdir(parents=True, exist_ok=True)
        image.save(folder / shape / f"{number}.jpg")
    return folder


def save(folder: Path, path: Path) -> None:
    """The files stay encoded, so the snapshot is no larger than they are."""
    files = sorted(f for f in folder.glob("*/*") if f.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not files:
        raise SystemExit(f"{folder} has no subfolder with JPEG or PNG files.")
    classes = sorted({file.parent.name for file in files})
    labels = [classes.index(file.parent.name) for file in files]
    rows = tf.data.Dataset.from_tensor_slices((list(map(str, files)), labels))
    rows = rows.map(lambda name, label: (tf.io.read_file(name), label))
    tfsnap.distributed_save(rows, path, resume=True, metadata=classes).wait(progress=True)


def augmented(file: tf.Tensor, label: tf.Tensor) -> tuple[Any, Any]:
    image = tf.io.decode_jpeg(file, 3)
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.shape(image),
        tf.zeros([0, 0, 4]),
        area_range=[0.7, 1.0],
        use_image_if_no_bounding_boxes=True,
    )
    image = tf.image.resize(tf.slice(image, begin, size), [SIZE, SIZE])
    return tf.ensure_shape(tf.image.random_flip_left_right(image) / 255, [SIZE, SIZE, 3]), label


def plain(file: tf.Tensor, label: tf.Tensor) -> tuple[Any, Any]:
    return tf.image.resize(tf.io.decode_jpeg(file, 3), [SIZE, SIZE]) / 255, label


def make_model(classes: int) -> keras.Model:
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input([SIZE, SIZE, 3]),
            *(layers.Conv2D(filters, 3, 2, activation="relu") for filters in (16, 32)),
            layers.GlobalMaxPooling2D(),
            layers.Dense(classes),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
    return model


def main(_: list[str]) -> None:
    output = Path(OUTPUT.value or tempfile.mkdtemp(prefix="images-")).expanduser()
    if not (output / "snapshot/DONE").exists():
        given = IMAGES.value and Path(IMAGES.value).expanduser()
        save(given or draw_pictures(output / "pictures"), output / "snapshot")
    rows = tfsnap.load(output / "snapshot")
    train, held_out = rows.split([0.9, 0.1])
    train = train.global_shuffle(seed=1).map(augmented).batch(32)
    print(train.explain(batches=10))

    model = make_model(len(rows.metadata))
    backup = tfsnap.keras.BackupAndRestore(output / "backup", train, save_freq=100)
    model.fit(backup.dataset, epochs=EPOCHS.value, callbacks=[backup], verbose=2)
    _, accuracy = model.evaluate(held_out.map(plain).batch(128), verbose=0)
    print(f"Held-out accuracy {accuracy:.1%}.")


if __name__ == "__main__":
    app.run(main)
