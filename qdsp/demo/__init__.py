"""Small networks to try qdsp on: one that hears household sounds, and one that reads digits."""

from pathlib import Path

from qdsp.files import PathLike

__all__ = ["MODEL", "SAMPLES", "SOUND_MODEL", "write"]

# Trained on synthesized sound by scripts/train_sounds.py, behind the front end "microwakeword".
SOUND_MODEL = Path(__file__).with_name("sounds.tflite")
# Trained by scripts/train_digits.py on the data that CREDIT names.
MODEL = Path(__file__).with_name("digits.pte")
# Float images under "input_0", and their digits under "labels".
SAMPLES = Path(__file__).with_name("digits.npz")
CREDIT = (
    '"Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak, '
    "UCI Machine Learning Repository, CC BY 4.0"
)


def write(folder: PathLike) -> None:
    """Put the files of `qdsp demo` in a folder: sounds.tflite, clips/, features.npy and board.log.

    The clips are synthesized, and the log is that of a simulated board with a firmware mistake.
    """
    from qdsp.demo.files import write_files

    write_files(folder, SOUND_MODEL)
