"""The five learners in plain PyTorch. Each takes rows on the host and returns what ours returns."""

import numpy as np
import torch

from imgcomp import learn
from imgcomp.learn import backpropagation
from imgcomp.learn.adam import MEAN_DECAY, SQUARE_DECAY, warm_then_decay

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_ROWS_AT_ONCE = 1 << 21


def _sent(x: np.ndarray) -> torch.Tensor:
    torch.manual_seed(0)
    return torch.from_numpy(x).to(DEVICE).float()


def _fetched(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().double().cpu().numpy()


def _batches(count: int, size: int) -> list[tuple[float, torch.Tensor]]:
    """One epoch, with the share of it that is done before each batch."""
    batches = torch.randperm(count, device=DEVICE).split(size)
    return [(step / len(batches), rows) for step, rows in enumerate(batches)]


def _axes(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    variances, vectors = torch.linalg.eigh(torch.cov(x.T))
    return vectors.T.flip(0), variances.flip(0)


def _totals(x: torch.Tensor, centres: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    sums, counts = torch.zeros_like(centres), torch.zeros(len(centres), device=DEVICE)
    norms = centres.square().sum(1)
    for part in x.split(_ROWS_AT_ONCE):
        labels = torch.addmm(norms, part, centres.T, alpha=-2).argmin(1)
        sums.index_add_(0, labels, part)
        counts.index_add_(0, labels, torch.ones(len(part), device=DEVICE))
    return sums, counts[:, None]


def pca(rows: np.ndarray, components: int) -> np.ndarray:
    return _fetched(_axes(_sent(rows))[0][:components])


def gha(rows: np.ndarray, components: int) -> np.ndarray:
    x = _sent(rows)
    x -= x.mean(0)
    weights = torch.linalg.qr(torch.randn(x.shape[1], components, device=DEVICE))[0].T.contiguous()
    variances = torch.zeros(components, device=DEVICE)
    for done, batch in _batches(len(x), 256):
        outputs = (inputs := x[batch]) @ weights.T
        correlations = outputs.T @ outputs
        variances.lerp_(correlations.diagonal(), 0.05 if done else 1.0)
        change = outputs.T @ inputs - correlations.tril() @ weights
        rates = torch.minimum(0.4 * 400 ** -(done**2) / variances, 0.3 / change.norm(dim=1))
        weights.addcmul_(rates[:, None], change)
    return _fetched(torch.linalg.qr(weights.T)[0].T)


def kmeans(rows: np.ndarray, count: int) -> np.ndarray:
    x = _sent(rows)
    shares = x.square().sum(1).double()
    shares += shares.mean()
    marks = (torch.arange(32 * count, device=DEVICE) + 0.5) * shares.sum() / (32 * count)
    far = torch.searchsorted(shares.cumsum(0), marks.double()).clamp(max=len(x) - 1)
    seeds, weights = x[far], 1 / shares[far].float()
    chosen = [torch.randint(len(seeds), (1,), device=DEVICE)]
    errors = torch.cdist(seeds[chosen[0]], seeds)[0].square() * weights
    for _ in range(count - 1):
        trials = torch.multinomial(errors + 1e-20, 6, replacement=True)
        outcomes = torch.minimum(torch.cdist(seeds[trials], seeds).square() * weights, errors)
        best = outcomes.sum(1).argmin(0, keepdim=True)
        chosen.append(trials[best])
        errors = outcomes[best][0]
    centres = seeds[torch.cat(chosen)]
    sample = x[torch.randperm(len(x), device=DEVICE)[: 384 * count]]
    for subset, stretch in [(sample, 1.8)] * 4 + [(x, 1.8)] * 2 + [(x, 1)]:
        sums, counts = _totals(subset, centres)
        centres += (
            (sums - counts * centres) / counts.clamp(min=1) * torch.where(counts > 8, stretch, 1)
        )
    return _fetched(centres)


def som(rows: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    x = _sent(rows)
    axes, variances = _axes(x[:: len(x) // 8192 + 1])
    cells = torch.cartesian_prod(*(torch.arange(side, device=DEVICE) for side in shape)).float()
    plane = cells / cells.amax(0).clamp(min=1) * 2 - 1
    weights = x.mean(0) + (plane * variances[:2].sqrt()) @ axes[:2]
    gaps, first = torch.cdist(cells, cells).square(), max(max(shape) / 4, 1.1)
    for done, batch in _batches(len(x), 32 * len(cells)):
        reach = torch.exp(gaps * (-0.5 / (first * (1.1 / first) ** min(2 * done, 1)) ** 2))
        sums, counts = (reach @ totals for totals in _totals(x[batch], weights))
        weights += 0.15 ** (done**3) * (sums - counts * weights) / (counts + 1e-6)
    return _fetched(weights)


def autoencoder(rows: np.ndarray, latents: int) -> learn.Autoencoder:
    x = _sent(rows)
    x /= x.std()
    axes, random = _fetched(_axes(x)[0][:latents]), np.random.default_rng(0)
    weights = []
    for start in (axes.T, axes):
        linear, inner, outer, _ = backpropagation.new_half(start, random)
        for matrix in (linear[: len(start)], inner[: len(start)], outer):
            weights.append(torch.tensor(matrix, device=DEVICE).float().requires_grad_())
    optimiser = torch.optim.Adam(weights, 1e-3, (MEAN_DECAY, SQUARE_DECAY), 1e-6, fused=True)
    for done, batch in _batches(len(x), backpropagation.BATCH):
        values = inputs = x[batch]
        for linear, inner, outer in (weights[:3], weights[3:]):
            values = torch.addmm(values @ linear, torch.relu(values @ inner), outer)
        optimiser.param_groups[0]["lr"] = 1e-3 * float(warm_then_decay(done))
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(values, inputs, reduction="sum").backward()
        optimiser.step()
    gates = np.zeros((1, backpropagation.HIDDEN_UNITS))
    halves = (map(_fetched, part) for part in (weights[:3], weights[3:]))
    return learn.Autoencoder(*(backpropagation.Half(*half, gates) for half in halves))
