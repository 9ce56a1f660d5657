"""A small model with a resource variable, which is updated only after its other layers."""

import numpy as np

from tests.builders.tflite import Node, Op, Subgraph, build, constant


def _values():
    return Node((1, 6), "int8", 0.5, -5)


def _handle():
    node = Node((), "resource")
    return node, Op("VAR_HANDLE", [], [node], shared_name="total")


def running_sum():
    """Layer 3 adds the input to the variable. Layers 5 and 6 store a later result in it."""
    first, made_first = _handle()
    start = Op("ASSIGN_VARIABLE", [first, constant(np.full((1, 6), 9, "i1"), 0.5, -5)], [])
    handle, made = _handle()
    x, old, total, y, stored = (_values() for _ in range(5))
    return build(
        Op("CALL_ONCE", [], [], init_subgraph_index=Subgraph(made_first, start)),
        made,
        Op("READ_VARIABLE", [handle], [old]),
        Op("ADD", [old, x], [total]),
        Op("MAXIMUM", [total, x], [y]),
        Op("MINIMUM", [total, old], [stored]),
        Op("ASSIGN_VARIABLE", [handle, stored], []),
        outputs=[y],
    )


def steps(count):
    return np.random.default_rng(0).integers(-30, 20, (count, 1, 6), np.int8)
