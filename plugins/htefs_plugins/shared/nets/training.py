"""Trains a shared representation with outcome heads on top. Importing this module imports torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from htefs_core import Array, PluginError, Problem
from htefs_plugins.shared.effects import ensure_one_feature, get_effect_limit
from htefs_plugins.shared.nuisance import checked_folds
from htefs_plugins.shared.regression.moments import Standardiser, get_row_weights

from .fitted import Layers, NetEffects, NetSettings

MIN_BATCH, MAX_BATCH, BATCHES_PER_EPOCH = 128, 4096, 16
AVERAGING = 0.98
# A smaller fall in the held-out loss, as a share of it, is no reason to go on.
MIN_GAIN = 0.005


class OutcomeNet(nn.Module):
    def __init__(self, inputs: int, settings: NetSettings, head_per_arm: bool, rng: np.random.Generator) -> None:
        super().__init__()
        hidden = [settings.width] * settings.depth
        self.representation = _build_perceptron([inputs, *hidden], rng).append(nn.ELU())
        head_inputs = [settings.width] * 2 if head_per_arm else [settings.width + 1]
        self.heads = nn.ModuleList(_build_perceptron([size, *hidden, 1], rng) for size in head_inputs)

    def forward(self, features: Tensor, treatment: Tensor) -> tuple[Tensor, Tensor]:
        """The representation, and the predicted outcome under `treatment`."""
        shared = self.representation(features)
        if len(self.heads) == 1:
            return shared, self.heads[0](torch.column_stack([shared, treatment]))[:, 0]
        control, treated = (head(shared)[:, 0] for head in self.heads)
        return shared, torch.where(treatment == 1, treated, control)


def train_net(
    problem: Problem, columns: Sequence[int], settings: NetSettings, *, head_per_arm: bool, balance: float
) -> NetEffects:
    """Train on four fifths of the rows, and keep the epoch with the least loss on the rest.

    `balance` weighs the distance between the arms' mean representations. Heads per arm get equal weight in the loss.
    """
    device, rng = _select_device(settings.device), np.random.default_rng(problem.seed)
    features = problem.matrix(columns)
    standardise, outcome_scale = Standardiser.from_features(features), float(problem.outcome.std())
    outcome = (problem.outcome - problem.outcome.mean()) / (outcome_scale or 1)
    weights = get_row_weights(problem)
    if head_per_arm:
        share = np.average(problem.treatment, weights=weights)
        weights = weights / np.where(problem.treatment == 1, 2 * share, 2 * (1 - share))
    arrays = (ensure_one_feature(standardise(features)), problem.treatment, outcome, weights)
    table = [torch.tensor(np.ascontiguousarray(array, dtype=np.float32), device=device) for array in arrays]
    held = checked_folds(problem, 5) == 0

    net = OutcomeNet(table[0].shape[1], settings, head_per_arm, rng).to(device)
    with _limit_to_one_thread():
        epochs = _train_epochs(net, table, held, settings, balance, rng)
    representation, *heads = (_export_weights(part) for part in (net.representation, *net.heads))
    first_weight, first_bias = representation[0]
    representation[0] = (first_weight[:, : features.shape[1]], first_bias)  # without the stand-in for no feature
    effects = NetEffects(standardise, representation, heads, outcome_scale, get_effect_limit(problem), epochs)
    return effects.recenter_outcomes(features, problem)


def _train_epochs(
    net: OutcomeNet, table: list[Tensor], held: Array, settings: NetSettings, balance: float, rng: np.random.Generator
) -> int:
    device = table[0].device
    training = np.flatnonzero(~held)
    validation = torch.as_tensor(np.flatnonzero(held), device=device)
    batch_size = int(np.clip(len(training) // BATCHES_PER_EPOCH, MIN_BATCH, MAX_BATCH))
    optimiser = torch.optim.Adam(
        net.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, foreach=True
    )
    # A running average of the weights takes out the noise of the last few batches, which would shift every effect.
    averaged = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(AVERAGING))
    minimum, best_epoch, best_state = np.inf, 0, None
    for epoch in range(1, settings.epochs + 1):
        shuffled = torch.as_tensor(rng.permutation(training), device=device)
        for rows in shuffled.tensor_split(max(len(training) // batch_size, 1)):
            optimiser.zero_grad()
            _compute_loss(net, [values[rows] for values in table], balance).backward()
            optimiser.step()
            averaged.update_parameters(net)
        with torch.no_grad():
            error = float(_compute_loss(averaged.module, [values[validation] for values in table], balance))
        if error < (1 - MIN_GAIN) * minimum:
            minimum, best_epoch, best_state = error, epoch, deepcopy(averaged.module.state_dict())
        if epoch - best_epoch >= settings.patience:
            break
    if best_state is None:
        raise PluginError(f"Training diverged. Try a learning_rate below {settings.learning_rate}.")
    net.load_state_dict(best_state)
    return epoch


def _compute_loss(net: OutcomeNet, batch: list[Tensor], balance: float) -> Tensor:
    features, treatment, outcome, weights = batch
    shared, predicted = net(features, treatment)
    error = (weights * (outcome - predicted) ** 2).mean()
    if not balance:
        return error
    arms = torch.stack([1 - treatment, treatment]) * weights
    totals = arms.sum(dim=1, keepdim=True)
    means = arms @ shared / totals.clamp(min=1e-12)
    return error + balance * (totals > 0).all() * torch.linalg.vector_norm(means[1] - means[0])


def _build_perceptron(sizes: list[int], rng: np.random.Generator) -> nn.Sequential:
    """Linear layers with ELUs between them. Weights come from `rng`, so torch's global seed is left alone."""
    layers = []
    for inputs, outputs in pairwise(sizes):
        layer = nn.utils.skip_init(nn.Linear, inputs, outputs)
        drawn = {"weight": rng.normal(0, inputs**-0.5, (outputs, inputs)), "bias": np.zeros(outputs)}
        layer.load_state_dict({name: torch.as_tensor(values) for name, values in drawn.items()})
        layers += [layer, nn.ELU()]
    return nn.Sequential(*layers[:-1])


def _export_weights(perceptron: nn.Sequential) -> Layers:
    linear = (layer for layer in perceptron if isinstance(layer, nn.Linear))
    return [(layer.weight.numpy(force=True), layer.bias.numpy(force=True)) for layer in linear]


def _select_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the second
        reason = str(error).splitlines()[0]
        raise PluginError(f"torch cannot use the device {name!r} ({reason}). Try device='cpu'.") from error


@contextmanager
def _limit_to_one_thread() -> Iterator[None]:
    """Nets this small are no faster on more, and the answer then does not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
