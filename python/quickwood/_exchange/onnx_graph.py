"""Builds an ONNX graph, node by node."""

import numpy as np
from numpy.typing import DTypeLike

from quickwood._core import __version__
from quickwood._optional import import_extra
from quickwood._types import ArrayLike, OnnxObject

# The first that have `TreeEnsemble`.
_OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = {"TreeEnsemble", "LabelEncoder"}
_IR_VERSION = 10


class Graph:
    """Nodes in the order of their evaluation. A value is known by its name."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.model = self.onnx.helper.make_model(
            self.onnx.helper.make_graph([], "forest", [], []),
            opset_imports=[self.onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="quickwood",
            producer_version=__version__,
        )
        self._graph = self.model.graph
        self._names: set[str] = set()

    def input(self, name: str, dtype: DTypeLike, shape: list[int], doc: str = "") -> str:
        """Declare an input with any number of rows, each of ``shape``. Inputs come first."""
        self._names.add(name)
        self._graph.input.append(self._describe(name, dtype, shape, doc))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: list[int]) -> None:
        """Declare ``value`` an output."""
        name = self._unused(name)
        self._graph.node.add(op_type="Identity", input=[value], output=[name])
        self._graph.output.append(self._describe(name, dtype, shape, ""))

    def add(self, operator: str, *inputs: ArrayLike, **attributes: object) -> str:
        """Add a node, and return its result. An input that is not a name is a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = self._unused(f"{operator}_{len(self._names)}")
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        node = self._graph.node.add(op_type=operator, input=names, output=[result], domain=domain)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                # Lists of millions go in directly, since the helper would inspect each entry.
                kind = self.onnx.AttributeProto.INTS
                node.attribute.add(name=name, type=kind).ints.extend(value.tolist())
            else:
                node.attribute.append(self.onnx.helper.make_attribute(name, value))
        return result

    def cast(self, value: str, dtype: DTypeLike) -> str:
        """Convert a value."""
        return self.add("Cast", value, to=self._element_type(dtype))

    def tensor(self, value: ArrayLike, name: str | None = None) -> OnnxObject:
        """Return an array as ONNX holds it."""
        return self.onnx.numpy_helper.from_array(np.asarray(value), name)

    def _constant(self, value: ArrayLike) -> str:
        name = self._unused(f"constant_{len(self._names)}")
        self._graph.initializer.append(self.tensor(value, name))
        return name

    def _unused(self, name: str) -> str:
        # Inputs have the users' names for their columns, which may be anything.
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _element_type(self, dtype: DTypeLike) -> OnnxObject:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _describe(self, name: str, dtype: DTypeLike, shape: list[int], doc: str) -> OnnxObject:
        describe = self.onnx.helper.make_tensor_value_info
        return describe(name, self._element_type(dtype), ["rows", *shape], doc)
