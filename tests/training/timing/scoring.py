"""How close the stages' columns come to the codebook's."""

import numpy as np

from htefs_core import InputError, Recipe, build
from htefs_core.pipeline.assembly import assemble_parts

ANSWER_COUNT = 3


def measure_study(study, weights):
    """The study's results under `weights`. A refusal counts as a miss."""
    stages = ["leaks", build("stage", {"name": "timing", "weights": weights})]
    parts, problem = assemble_parts(Recipe(stages, build("recipe", "auto").slots)), study.build_problem()
    try:
        selection = parts.select(problem)
    except InputError:
        return {"within 1 SE": False, "after answers": False}
    post = study.get_post_nodes(problem)
    reference, standard_error = _fit_least_squares(problem, problem.columns.keys() - post)

    def compute_miss(columns):
        return (_fit_least_squares(problem, columns)[0] - reference) / standard_error

    misses = [compute_miss(selection.kept), *(compute_miss(reading.adjusters) for reading in selection.readings)]
    p_post = np.array([selection.p_post.get(node, 0.0) for node in problem.columns])
    is_post = np.isin(list(problem.columns), list(post))
    row = {
        "within 1 SE": abs(misses[0]) <= 1,
        "interval holds": min(misses) - 1.96 <= 0 <= max(misses) + 1.96,
        "is widened": len(misses) > 1,
        "column error": np.mean((p_post >= 0.5) != is_post),
        "sure and wrong": np.mean((p_post > 0.95) & ~is_post),
    }
    asked = set()
    while len(asked) < ANSWER_COUNT and selection.questions:
        asked.add(problem.label(selection.questions[0]))
        selection = parts.select(study.build_problem(pre=list(asked - study.post), post=list(asked & study.post)))
    return row | {"after answers": abs(compute_miss(selection.kept)) <= 1}


def _fit_least_squares(problem, columns):
    """The treatment's coefficient, and its robust standard error."""
    table = np.column_stack([problem.treatment, problem.outcome, problem.matrix(sorted(columns))])
    table = (table - table.mean(axis=0)) / table.std(axis=0).clip(1e-12)
    treatment, outcome = (table[:, :2] - table[:, 2:] @ np.linalg.lstsq(table[:, 2:], table[:, :2])[0]).T
    slope = treatment @ outcome / (treatment @ treatment)
    return slope, np.linalg.norm(treatment * (outcome - slope * treatment)) / (treatment @ treatment)
