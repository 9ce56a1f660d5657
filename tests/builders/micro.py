"""The real TFLite Micro interpreter, which is the oracle for .tflite models."""

import numpy as np
import pytest
import tflite


class Micro:
    """A loaded model, whose state lasts from run to run. Skips the test without the interpreter.

    A model that the interpreter refuses raises RuntimeError, or aborts the process.
    """

    def __init__(self, data, arena_size=1 << 22):
        package = pytest.importorskip(
            "tflite_micro", reason="tflite_micro, the oracle for .tflite models, is not installed"
        )
        self._interpreter = package.runtime.Interpreter.from_bytes(
            data,
            arena_size=arena_size,
            intrepreter_config=package.runtime.InterpreterConfig.kPreserveAllTensors,
        )
        self._outputs = tflite.Model.GetRootAs(data).Subgraphs(0).OutputsLength()

    def run(self, *inputs):
        """One array, or a tuple if the model has several outputs."""
        for index, array in enumerate(inputs):
            self._interpreter.set_input(np.array(array, order="C"), index)
        self._interpreter.invoke()
        outputs = tuple(np.array(self._interpreter.get_output(i)) for i in range(self._outputs))
        return outputs[0] if len(outputs) == 1 else outputs

    def tensor(self, index):
        """A tensor after the last run, by its index in the file."""
        return np.array(self._interpreter.GetTensor(index, 0)["tensor_data"])
