import io
import pickle

import numpy as np


def find_per_row_arrays(model, problem):
    """The shapes of the arrays in a model's pickle that are as long as the table, an arm or a fold."""
    lengths = {problem.n_rows, *np.bincount(problem.treatment.astype(int)), *np.bincount(problem.folds(2))}
    found = []

    class Inspector(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray) and lengths & set(value.shape):
                found.append(value.shape)
            return NotImplemented

    Inspector(io.BytesIO()).dump(model)
    return found
