from typing import ClassVar

from attrs import field, frozen, validators

from htefs_core import Effects, Problem, Selection, hookimpl
from htefs_plugins.shared.nets.fitted import NetSettings


@frozen(kw_only=True)
class Bnn(NetSettings):
    """A balancing neural network: one outcome head on a representation in which the arms look alike.

    Args:
        width: Units in each hidden layer.
        depth: Hidden layers in the representation, and again in each head.
        epochs: The most passes over the rows.
        patience: Stop after this many passes with no gain on the held-out fifth of the rows.
        learning_rate: The step size of Adam.
        weight_decay: The L2 penalty on the weights.
        device: Where torch trains, such as "cpu" or "cuda". The fitted model predicts on the CPU.
        balance: The weight of the distance between the arms' mean representations.
    """

    citation: ClassVar = "Johansson, Shalit and Sontag, ICML 2016"

    balance: float = field(default=0.1, converter=float, validator=validators.ge(0))

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        from htefs_plugins.shared.nets.training import train_net

        return train_net(problem, selection.kept, self, head_per_arm=False, balance=self.balance)


@hookimpl
def htefs_estimator() -> type[Bnn]:
    return Bnn
