"""Train the network of `qdsp demo` on synthesized sound, and write qdsp/demo/sounds.tflite.

Run it from the project's root: python -m scripts.train_sounds

It is quantized as the TFLite converter does by default, with a scale for each output channel of
every layer. NumPy does the training, so that no framework is needed.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import qdsp
from qdsp.demo import SOUND_MODEL
from qdsp.demo.sounds import CLASSES, clip
from qdsp.tensor import Array
from tests.builders.tflite import Node, Op, build, constant

# The demo's own clips have lower seeds, so it never hears a training clip.
TRAINING, HELD_OUT = range(1000, 1500), range(100)
ROWS, CHANNELS, INPUT_SCALE = 48, 40, 26 / 255
# Training is steadier on smaller inputs. The first layer's weights take this in afterwards.
GAIN = 0.15
KERNEL, STRIDE, FILTERS, HIDDEN = 8, 4, 16, 32
EPOCHS, BATCH = 12, 32
Layers = list[tuple[Array, Array]]


def data_set(seeds: range) -> tuple[Array, Array]:
    """The microWakeWord front end's int8 features, and each clip's class."""
    copy = Op("RESHAPE", *([Node((1, ROWS, CHANNELS), "int8", INPUT_SCALE, -128)] for _ in "xy"))
    pipeline = qdsp.AudioPipeline(qdsp.load(build(copy)), frontend="microwakeword")
    features = [pipeline.features(clip(label, seed)) for label in CLASSES for seed in seeds]
    return np.array(features), np.arange(len(CLASSES)).repeat(len(seeds))


def forward(layers: Layers, features: Array) -> tuple[list[Array], list[Array]]:
    """Each layer's input and output as matrices. The first layer is a convolution."""
    real = (features.astype(np.float32) + 128) * INPUT_SCALE * GAIN
    x = sliding_window_view(real, (KERNEL, KERNEL), (1, 2))[:, ::STRIDE, ::STRIDE]
    inputs, outputs = [], []
    for number, (weight, bias) in enumerate(layers):
        inputs.append(x.reshape(-1, weight.shape[1]))
        x = inputs[-1] @ weight.T + bias
        x = np.maximum(x, 0) if number < len(layers) - 1 else x
        outputs.append(x)
    return inputs, outputs


def train(features: Array, labels: Array, grid: tuple[int, int]) -> Layers:
    """Stochastic gradient descent with momentum and weight decay, on the cross entropy."""
    random = np.random.RandomState(0)
    shapes = (FILTERS, KERNEL**2), (HIDDEN, grid[0] * grid[1] * FILTERS), (len(CLASSES), HIDDEN)
    layers = [(random.normal(size=s) / np.sqrt(s[1]), np.zeros(s[0])) for s in shapes]
    velocities = [[np.zeros_like(part) for part in layer] for layer in layers]
    for _ in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(labels)), len(labels) // BATCH):
            inputs, outputs = forward(layers, features[batch])
            shares = np.exp(outputs[-1] - outputs[-1].max(axis=1, keepdims=True))
            error = shares / shares.sum(axis=1, keepdims=True) - np.eye(len(CLASSES))[labels[batch]]
            for k in reversed(range(len(layers))):
                error = error.reshape(outputs[k].shape)
                gradients = error.T @ inputs[k], error.sum(axis=0)
                error = (error @ layers[k][0]) * (inputs[k] > 0)
                for part, velocity, gradient in zip(
                    layers[k], velocities[k], gradients, strict=True
                ):
                    velocity[...] = 0.9 * velocity + gradient / len(batch) + 0.01 * part
                    part -= 0.005 * velocity
    return layers


def quantized(layers: Layers, calibration: Array, grid: tuple[int, int]) -> bytes:
    x = Node((1, ROWS, CHANNELS, 1), "int8", INPUT_SCALE, -128, name="features")
    ops: list[Op] = []
    for (weight, bias), seen in zip(layers, forward(layers, calibration)[1], strict=True):
        weight = weight if ops else weight * GAIN
        scales = (np.abs(weight).max(axis=1) / 127).astype(np.float32)
        integers = np.rint(weight / scales[:, None]).astype(np.int8)
        offsets = constant(np.rint(bias / (x.scale * scales)).astype(np.int32), x.scale * scales)
        options = {"fused_activation_function": "RELU" if seen.min() >= 0 else "NONE"}
        if ops:
            y = Node((1, len(bias)), "int8", *qdsp.choose_qparams(seen))
            ops.append(
                Op("FULLY_CONNECTED", [x, constant(integers, scales), offsets], [y], **options)
            )
        else:
            y = Node((1, *grid, FILTERS), "int8", *qdsp.choose_qparams(seen))
            filters = constant(integers.reshape(FILTERS, KERNEL, KERNEL, 1), scales)
            window = {"padding": "VALID", "stride_h": STRIDE, "stride_w": STRIDE}
            ops.append(Op("CONV_2D", [x, filters, offsets], [y], **window, **options))
        x = y
    return build(*ops)


def main() -> None:
    features, labels = data_set(TRAINING)
    grid = (ROWS - KERNEL) // STRIDE + 1, (CHANNELS - KERNEL) // STRIDE + 1
    layers = train(features, labels, grid)
    SOUND_MODEL.write_bytes(quantized(layers, features, grid))
    features, labels = data_set(HELD_OUT)
    scores = qdsp.load(SOUND_MODEL).run_batch(features[..., None])[:, 0]
    for name, found in (("float", forward(layers, features)[1][-1]), ("int8", scores)):
        print(f"{name} accuracy on held-out clips: {np.mean(found.argmax(axis=1) == labels):.1%}")


if __name__ == "__main__":
    main()
