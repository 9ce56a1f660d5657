"""A small network that reads handwritten digits, and samples that it was not trained on."""

from pathlib import Path

__all__ = ["MODEL", "SAMPLES"]

MODEL = Path(__file__).with_name("digits.pte")
# Float images under "input_0", and their digits under "labels".
SAMPLES = Path(__file__).with_name("digits.npz")
CREDIT = (
    '"Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak, '
    "UCI Machine Learning Repository, CC BY 4.0"
)
