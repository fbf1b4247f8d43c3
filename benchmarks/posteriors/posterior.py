"""One posterior, for every system in the race."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np


@dataclass
class Posterior:
    statements: list[str]
    observed: list[str]
    columns: dict[str, np.ndarray]
    stan: str  # all but the data block, which has N, the columns, and the count `n_g` of each group column `g`
    pymc: Callable  # of the pymc module and the data, in which groups are counted from 0
    groups: tuple[str, ...] = ()
    peer_columns: dict[str, np.ndarray] = field(default_factory=dict)  # such as a design matrix, for GLM primitives
    reference: dict[str, dict[str, float]] | None = None

    def model(self, data=None):
        """As a request has it."""
        data = data or {"columns": {name: column.tolist() for name, column in self.columns.items()}}
        return {"type": "custom", "statements": self.statements, "observed": self.observed, "data": data}

    def peer_data(self):
        data = self.columns | self.peer_columns
        for name in self.groups:
            labels, data[name] = np.unique(data[name], return_inverse=True)
            data[f"n_{name}"] = len(labels)
        return SimpleNamespace(N=len(data[self.observed[0]]), **data)

    def stan_program(self):
        """The code and its data."""
        data = {name: value + (name in self.groups) for name, value in vars(self.peer_data()).items()}
        declarations = " ".join(f"{_stan_type(np.asarray(value))} {name};" for name, value in data.items())
        return f"data {{ {declarations} }}\n{self.stan}", {name: np.asarray(v).tolist() for name, v in data.items()}


def _stan_type(value):
    if value.ndim == 2:
        return f"matrix[N, {value.shape[1]}]"
    return "int" if value.ndim == 0 else "array[N] int" if value.dtype.kind == "i" else "vector[N]"
