import copy

import numpy as np
import pytest

import saestack.export
from saestack import AutoencoderClassifier

torch = pytest.importorskip("torch")


def as_arrays(outputs):
    if "logits" in outputs:
        outputs["probabilities"] = outputs["logits"].softmax(1)
    return {name: value.detach().numpy() for name, value in outputs.items()}


def test_the_module_gives_the_models_outputs(case):
    module, x = saestack.export.to_torch(case.model), torch.tensor(case.X)
    outputs = module.outputs(x)
    assert torch.equal(module.encode(x), outputs["codes"])
    assert torch.equal(module(x), list(outputs.values())[1])
    if getattr(case.model, "committee_", None) is None and case.model.scaling != "counts":
        assert torch.equal(module(x), module.decode(outputs["codes"]))
    case.check(as_arrays(outputs), case.expected.keys() - {"label"})
    if module.classes:
        assert [module.classes[i] for i in module(x).argmax(1)] == case.expected["label"].tolist()


def test_every_weight_gets_a_finite_gradient_and_the_scaling_none(case):
    module = saestack.export.to_torch(case.model)
    module(torch.tensor(case.X)).mean().backward()
    parameters = list(module.parameters())
    assert all(each.grad.isfinite().all() for each in parameters)
    if getattr(case.model, "committee_", None) is None:
        assert len(parameters) == 2 * len(case.model.coefs_)
    assert sum(bool(each.grad.any()) for each in parameters) >= 2 * len(case.model.coefs_)


@pytest.mark.parametrize("case", ["stack"], indirect=True)
def test_the_parts_are_plain_modules_that_can_be_replaced(case):
    module, x = copy.deepcopy(saestack.export.to_torch(case.model)), torch.tensor(case.X)
    assert [layer.out_features for layer in module.encoder[::2]] == [8, 5, 3]
    module.head = torch.nn.Linear(3, 6)
    module.float()(x.float()).sum().backward()
    assert module.head.weight.grad.any()
    assert module.encoder[0].weight.grad.any()
    assert module(x.reshape(3, 100, 6)).shape == (3, 100, 6)


@pytest.mark.parametrize("from_file", [False, True])
def test_training_further_improves_the_copy_alone(from_file, tmp_path):
    X = np.random.default_rng(0).normal(1e9, size=(200, 4))
    y = (X[:, 0] > X[:, 1]).astype(int)
    model = AutoencoderClassifier(
        (6,), max_iter=3, head_max_iter=1, fine_tune=False, random_state=0
    )
    before = model.fit(X, y).predict_proba(X)
    if from_file:
        saestack.export.export(model, tmp_path / "m.pt2")
        module = torch.export.load(tmp_path / "m.pt2").module()
        assert module(torch.tensor(X[:1]))["codes"].shape == (1, 6)
    else:
        module = saestack.export.to_torch(model)

    def logits():
        return module(torch.tensor(X))["logits"] if from_file else module(torch.tensor(X))

    np.testing.assert_allclose(logits().softmax(1).detach(), before, atol=1e-5)
    optimiser = torch.optim.Adam(module.parameters(), lr=0.1)
    for _ in range(60):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(logits(), torch.tensor(y))
        loss.backward()
        optimiser.step()
    assert loss < 0.1 < -np.log(before[np.arange(200), y]).mean()
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("case", ["detector", "top-k", "empty cells"], indirect=True)
def test_the_saved_program_gives_the_models_outputs(case, tmp_path):
    saestack.export.export(case.model, tmp_path / "m.pt2")
    outputs = torch.export.load(tmp_path / "m.pt2").module()(torch.tensor(case.X))
    case.check(as_arrays(outputs), case.expected.keys() - {"label"})
