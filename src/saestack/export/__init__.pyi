from .files import export as export
from .from_toolbox import from_matlab as from_matlab
from .from_vectors import from_tutorial as from_tutorial
from .onnx_graph import to_onnx as to_onnx
from .saelens import from_saelens as from_saelens
from .saelens import to_saelens as to_saelens
from .torch_module import to_torch as to_torch
from .weights import to_code as to_code
