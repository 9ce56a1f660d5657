"""Train the network `qdsp.demo.MODEL`, and write it and its held-out samples to qdsp/demo.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from
the UCI Machine Learning Repository, licensed CC BY 4.0, as scikit-learn ships it.
"""

from pathlib import Path

import numpy as np
import torch
from exporting import export_cadence
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

DEMO = Path(__file__).resolve().parent.parent / "qdsp" / "demo"
SEED = 0
HELD_OUT = 500
EPOCHS = 60
BATCH = 32
CALIBRATION_SAMPLES = 256


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    network = nn.Sequential(
        nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)
    )
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    return network.eval()


def main() -> None:
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    pixels, digits = load_digits(return_X_y=True)
    # A sample is the 8 rows of an 8 x 8 image, end to end, with values from 0 to 1.
    images = (pixels / 16).astype(np.float32).reshape(-1, 1, 64)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits, test_size=HELD_OUT, stratify=digits, random_state=SEED
    )
    training = torch.from_numpy(train_images)
    network = train(training[:, 0], torch.from_numpy(train_labels))
    calibration = [(image,) for image in training[:CALIBRATION_SAMPLES]]
    # The other modes turn a quantized_linear of one row into quantized_fully_connected.
    (DEMO / "digits.pte").write_bytes(export_cadence(network, calibration, mode="MINIMAL"))
    np.savez_compressed(DEMO / "digits.npz", input_0=test_images, labels=test_labels)

    guesses = network(torch.from_numpy(test_images[:, 0])).argmax(dim=1).numpy()
    print(f"float accuracy on {HELD_OUT} held-out digits: {np.mean(guesses == test_labels):.1%}")


if __name__ == "__main__":
    main()
