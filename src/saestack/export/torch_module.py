"""A model as a PyTorch module that can be trained further."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache, partial
from itertools import chain, pairwise
from typing import IO, Any

from saestack.estimators.base import Estimator
from saestack.export.models import program_of
from saestack.export.program import Operand, Program, Term

try:
    import torch
    from torch import Tensor, nn
except ImportError as error:
    raise ImportError("Export to PyTorch needs torch: install the 'torch' extra.") from error

Linears = Callable[[Term], nn.Linear]

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": torch.add,
    "-": torch.sub,
    "*": torch.mul,
    "/": torch.div,
    "@": torch.matmul,
    ">": torch.gt,
    ">=": torch.ge,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "transpose": torch.t,
    "row_max": partial(torch.amax, dim=-1, keepdim=True),
    "row_sum": partial(torch.sum, dim=-1, keepdim=True),
    "peaks": partial(torch.amax, dim=1),
    "flatten": partial(torch.flatten, start_dim=1),
    "only_column": partial(torch.squeeze, dim=-1),
    "columns": lambda x, places: x[..., places],
    "sum_of_rows": lambda places, table: table[places.long()].sum(-2),
    "join": lambda left, right: torch.cat([left, right], -1),
    "keep_largest": lambda z, k: torch.zeros_like(z).scatter(-1, *reversed(z.topk(k))),
}
"""Any other operation is torch's function of the same name."""


def to_torch(model: Estimator, *, encoded: bool = False) -> "TorchNetwork":
    """Return a copy of a fitted model as a ``torch.nn.Module``, on the CPU.

    It takes rows in the data's units, and gives logits, targets or the reconstruction.
    ``encoded`` is as in `export`.
    """
    return TorchNetwork(program_of(model, encoded))


def write_pt2(program: Program, stream: IO[bytes]) -> None:
    rows = torch.zeros(2, program.n_features, dtype=torch.float64)
    module = TorchNetwork(program)
    module.forward = module.outputs  # type: ignore[method-assign]  # all that the file keeps
    shapes = ({0: torch.export.Dim("rows")},)
    torch.export.save(torch.export.export(module, (rows,), dynamic_shapes=shapes), stream)


class Formula(nn.Module):
    """Some steps of a program, such as an activation. Its arrays are buffers and ``nn.Linear``s."""

    as_weights: Tensor

    def __init__(
        self, program: Program, steps: dict[str, Term], source: str, result: str, linear: Linears
    ) -> None:
        super().__init__()
        self._steps, self._source, self._result = steps, source, result
        # Empty, but as buffers they follow the module's float(), double() and to().
        weights = torch.empty(0, dtype=getattr(torch, program.dtype.name))
        self.register_buffer("as_weights", weights, persistent=False)
        self.register_buffer("as_input", weights.double(), persistent=False)
        for term in (term for step in steps.values() for term in _terms(step)):
            if term.operation == "affine":
                self.add_module(term.operands[1].name, linear(term))
            elif term.operation == "array":
                self.register_buffer(term.name, torch.tensor(program.arrays[term.name].copy()))

    def forward(self, x: Tensor) -> Any:
        return self._value(Term("name", self._result), {self._source: x})

    def extra_repr(self) -> str:
        return "" if self._modules else ", ".join(step.operation for step in self._steps.values())

    def _value(self, term: Operand, known: dict[str, Tensor]) -> Any:
        """`known` holds the value of some steps, and gains those that `term` needs."""
        if not isinstance(term, Term):
            return term
        match term.operation:
            case "name":
                if term.name not in known:
                    known[term.name] = self._value(self._steps[term.name], known)
                return known[term.name]
            case "array":
                return getattr(self, term.name)
            case "affine" | "part":
                return getattr(self, term.operands[1].name)(self._value(term.operands[0], known))
            case "as_input" | "as_weights":
                return self._value(term.operands[0], known).to(getattr(self, term.operation).dtype)
        values = [self._value(operand, known) for operand in term.operands]
        floats = [
            place for place, v in enumerate(values) if torch.is_tensor(v) and v.is_floating_point()
        ]
        computed = [place for place in floats if not term.operands[place].is_constant]
        for place in floats if computed else ():
            if values[place].dtype != (dtype := values[computed[0]].dtype):  # torch traces casts
                values[place] = values[place].to(dtype)
        return (_OPERATIONS.get(term.operation) or getattr(torch, term.operation))(*values)


class TorchNetwork(Formula):
    """Takes rows in the data's units, and gives logits, targets or the reconstruction.

    Attributes
    ----------
    encoder : nn.Sequential
        From scaled rows to the deepest codes.
    head : nn.Sequential
        The decoders, or the last layer. Its output is in scaled units.
    classes : list or None
        The label of each logit.
    """

    def __init__(self, program: Program) -> None:
        classes = program.arrays.get("classes")
        self.classes = None if classes is None else classes.tolist()
        result = program.result
        self._outputs = {"codes": "codes", "logits" if self.classes else result: result}
        self._outputs |= {n: n for n in program.outputs if n not in ("probabilities", "label")}
        steps = program.steps | {
            cuts[-1]: Term("part", Term("name", cuts[0]), Term("module", part))
            for part, cuts in program.parts.items()
        }
        linear = _linears(program)
        super().__init__(program, _needed(steps, self._outputs.values(), ()), "X", result, linear)
        for part, cuts in program.parts.items():
            layers = (_modules(program, *ends, linear) for ends in pairwise(cuts))
            self.add_module(part, nn.Sequential(*chain.from_iterable(layers)))

    def encode(self, x: Tensor) -> Any:
        """Return the deepest codes, as the estimator's ``transform`` does."""
        return self._value(Term("name", "codes"), {"X": x})

    def decode(self, codes: Tensor) -> Any:
        """Return what ``forward`` gives for rows that have these codes."""
        if "x" in _needed(self._steps, [self._result], {"codes"}):
            raise ValueError("This model's output depends on more than its codes.")
        return self._value(Term("name", self._result), {"codes": codes.to(self.as_weights.dtype)})

    def outputs(self, x: Tensor) -> dict[str, Tensor]:
        """Return "codes", what ``forward`` gives, and for an outlier detector its "score"."""
        known = {"X": x}
        return {key: self._value(Term("name", name), known) for key, name in self._outputs.items()}


def _modules(program: Program, source: str, result: str, linear: Linears) -> Iterator[nn.Module]:
    """One layer: its ``nn.Linear`` if all else follows from that, and the rest as a formula."""
    steps = _needed(program.steps, [result], {source})
    name, first = next(iter(steps.items()), (source, Term("name", source)))
    is_linear = first.operation == "affine" and first.operands[0].operands == (source,)
    if is_linear and source not in _needed(program.steps, [result], {name}):
        yield linear(steps.pop(name))
        source = name
    yield Formula(program, steps, source, result, linear) if steps else nn.Identity()


def _needed(
    steps: dict[str, Term], results: Iterable[str], given: Container[str]
) -> dict[str, Term]:
    """The steps that lead from the `given` ones to the `results`, in order."""
    wanted = set(results)
    for name in reversed(steps):
        if name in wanted and name not in given:
            wanted |= {term.name for term in _terms(steps[name]) if term.operation == "name"}
    return {name: step for name, step in steps.items() if name in wanted and name not in given}


def _terms(term: Operand) -> Iterator[Term]:
    """A term and all within it, but for the arrays that an ``nn.Linear`` holds."""
    if isinstance(term, Term):
        yield term
        for operand in term.operands[: 1 if term.operation == "affine" else None]:
            yield from _terms(operand)


def _linears(program: Program) -> Linears:
    """Gives the ``nn.Linear`` of an affine term. Terms that share their arrays share it."""

    @cache
    def linear(weight: str, bias: str) -> nn.Linear:
        n_inputs, n_outputs = program.arrays[weight].shape
        layer = nn.Linear(n_inputs, n_outputs, device="meta")  # draws no random numbers
        layer.weight = nn.Parameter(torch.from_numpy(program.arrays[weight].T.copy()))
        layer.bias = nn.Parameter(torch.from_numpy(program.arrays[bias].copy()))
        return layer

    return lambda affine: linear(*(array.name for array in affine.operands[1:]))
