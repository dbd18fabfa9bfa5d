"""The loops that a PyTorch user would write: eager, in float32, with the rows on the device."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss, normalize


def _train(parameters, loss_of, n_rows, epochs, batch_size, rate, device, after_step=lambda: None):
    """Adam, with a rate that falls in a straight line to zero."""
    optimiser = torch.optim.Adam(parameters, rate, fused=True)
    n_steps = epochs * -(-n_rows // batch_size)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, n_steps)
    for _ in range(epochs):
        for rows in torch.randperm(n_rows, device=device).split(batch_size):
            optimiser.zero_grad()
            loss_of(rows).backward()
            optimiser.step()
            schedule.step()
            after_step()


def classifier(X, y, epochs, device, seed=0):
    """Two layers of 256 rectifiers, with dropout of the inputs. Returns its `predict`."""
    torch.manual_seed(seed)
    X, y = torch.from_numpy(X).to(device), torch.from_numpy(y).to(device)
    hidden = [nn.Linear(X.shape[1], 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
    net = nn.Sequential(nn.Dropout(0.2), *hidden, nn.Linear(256, int(y.max()) + 1)).to(device)

    def loss_of(rows):
        return cross_entropy(net(X[rows]), y[rows])

    _train(net.parameters(), loss_of, len(X), epochs, 512, 3e-3, device)
    net.eval()
    return lambda rows: net(torch.from_numpy(rows).to(device)).argmax(1).cpu().numpy()


def dictionary(X, n_units, k, epochs, device, seed=0):
    """Gao et al.'s top-k autoencoder, with a tied start and unit atoms. Returns `reconstruct`."""
    torch.manual_seed(seed)
    X = torch.from_numpy(X).to(device)
    atoms = normalize(torch.randn(n_units, X.shape[1], device=device)).requires_grad_()
    detectors = atoms.detach().clone().requires_grad_()
    bias, centre = torch.zeros(n_units, device=device, requires_grad=True), X.mean(0)
    centre.requires_grad_()

    def rebuild(x):
        z = torch.addmm(bias, x - centre, detectors.T)
        values, units = z.topk(k, sorted=False)
        return torch.zeros_like(z).scatter(1, units, values.relu()) @ atoms + centre

    def loss_of(rows):
        return mse_loss(rebuild(x := X[rows]), x)

    @torch.no_grad()
    def keep_unit_atoms():
        atoms.copy_(normalize(atoms))

    parameters = [atoms, detectors, bias, centre]
    _train(parameters, loss_of, len(X), epochs, 2048, 3e-3, device, keep_unit_atoms)
    return lambda rows: rebuild(torch.from_numpy(rows).to(device)).detach().cpu().numpy()
