"""The scikit-learn estimator that users call: a thin face on a Result, or on a saved model."""

import pickle
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from attrs import evolve
from joblib.externals.loky.backend import reduction
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from .. import services
from ..data.capabilities import HasDoseResponse, supports
from ..data.problem import Array
from ..data.result import Result
from ..data.rule import Rule
from ..data.scoring import Scoring
from ..errors import InputError
from ..files import replace_atomically
from ..pipeline.analyses import analyse, analyse_all
from ..pipeline.fitting import fit_table
from .dask_prediction import score_lazily
from .serialization import PICKLE_SUFFIXES, SerializedModel, collect_facts

ROUTED_VECTORS = ("treatment", "event", "assigned", "counts", "entry")


class HTEFS(TransformerMixin, BaseEstimator):
    """Chooses the columns for a treatment-effect model, and estimates each row's effect.

    The recipe and each slot take a name, a name with parameters (`{"name": "cmb", "alpha": 0.01}`), or an object that
    meets the contract. A slot left at None takes the recipe's plugin.

    After `load` the model has no rows. `report`, `subgroups` and `policy` then take them, as the arguments of `fit`.

    Args:
        recipe: The stages to run, and a default for each slot.
        search: Picks columns by their score.
        scorer: The loss that the search lowers.
        discoverer: Learns the graph.
        orienter: Directs the edges that the discoverer leaves open.
        adjustment: Reads the columns to keep from the graph.
        estimator: Fits the effect. EconML and CausalML estimators can be passed as they are.
        independence: The discoverer's conditional independence test.
        pre: Columns known to come before the treatment: names, or patterns such as "*_baseline".
        post: Columns known to come after it. A whole name beats a pattern.
        randomized: True if the treatment was assigned at random.
        control: The treatment value of the control arm, where that is not evident.
        treated: The treatment value to compare with the control. By default, every other.
        random_state: The seed. The same seed gives the same answer.
        n_jobs: Processes for the bootstrap, as in scikit-learn. It never changes the answer.
        descriptions: What each column means, by its name, as a codebook has it.
        missing: Missing value codes by column name or pattern, as in `{"score": -1, "*": [-99, -98]}`. None in place
            of the codes says that all of a column's values are real. It also applies at prediction.
        study: One sentence on the study, for the language model.
        language_model: The name of a model to ask about timing, or the parameters of the source `language-model`. It is
            sent the columns' names, their descriptions and `study`, never a cell.
        timing: The sources of evidence on timing, as a list of names with or without parameters. By default, all.
        adjust: Columns that are always adjusted for.
        population: Whose average effect is wanted: "all", "treated", "control" or "overlap".
        horizon: For a time to an event, the time up to which it counts. By default, as long as both arms are followed.
        event_value: The value of the `event` column that marks the event. Other values are censored.
        blank_outcome: The number that a blank outcome stands for, or "dropout" if it was not recorded.
        after: The before/after column, where `treatment` marks a group that is treated in the later period only.
        featurizer: Makes the statistical choices in encoding a column, such as what fills a gap.
        inference: Gives the intervals, as in "bootstrap:draws=500".
        treatment_type: "arms", or "dose" for a continuous treatment. "auto" reads many numeric values as a dose.
        outcome_model: A scikit-learn model of the outcome within an arm, or "linear", "boosted" or "forest". It
            replaces the default nuisance model, in the estimate and in every diagnostic.
        propensity_model: The same for the propensity score.

    Attributes:
        ate_: The average effect, in the outcome's units. With several arms, a Series with one for each. For a dose, the
            average slope.
        arms_: The treatment's values, the control first. Empty for a dose.
        population_: The rows that the average describes, in words.
        features_: The kept columns. `predict` needs only these.
        modifiers_: The kept columns that the effect varies with.
        roles_: A row per input column: role, modifier, kept, reason, and p_post, the probability that it follows the
            treatment.
        questions_: The columns whose timing is worth asking about, the most valuable first.
        readings_: For each set of columns whose timing the data cannot settle, the average effect if it is the other.
        notes_: What else the user should know about this fit.
        result_: The `Result`, which analyses take. It is None in a loaded model, which holds no rows.
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(ROUTED_VECTORS, True)
    __metadata_request__score: ClassVar = dict.fromkeys(ROUTED_VECTORS, True)
    _vector_names: Mapping[str, str | None] = {}
    """The per-row arguments that `fit` was given: a column's name, or None for an array."""
    _plan: Mapping[str, Any] | None = None

    def __init__(
        self,
        recipe: Any = "auto",
        search: Any = None,
        scorer: Any = None,
        discoverer: Any = None,
        orienter: Any = None,
        adjustment: Any = None,
        estimator: Any = None,
        independence: Any = None,
        pre: Iterable[Hashable] = (),
        post: Iterable[Hashable] = (),
        randomized: bool = False,
        control: Any = None,
        treated: Any = None,
        random_state: int = 0,
        n_jobs: int | None = None,
        *,
        descriptions: Mapping[Hashable, str] | None = None,
        missing: Mapping[Hashable, Any] | None = None,
        study: str | None = None,
        language_model: Any = None,
        timing: Any = None,
        adjust: Iterable[Hashable] = (),
        population: str = "all",
        horizon: float | None = None,
        event_value: Any = None,
        blank_outcome: float | str | None = None,
        after: Hashable | None = None,
        featurizer: Any = None,
        inference: Any = None,
        treatment_type: str = "auto",
        outcome_model: Any = None,
        propensity_model: Any = None,
    ) -> None:
        self.recipe = recipe
        self.search = search
        self.scorer = scorer
        self.discoverer = discoverer
        self.orienter = orienter
        self.adjustment = adjustment
        self.estimator = estimator
        self.independence = independence
        self.pre = pre
        self.post = post
        self.randomized = randomized
        self.control = control
        self.treated = treated
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.descriptions = descriptions
        self.missing = missing
        self.study = study
        self.language_model = language_model
        self.timing = timing
        self.adjust = adjust
        self.population = population
        self.horizon = horizon
        self.event_value = event_value
        self.blank_outcome = blank_outcome
        self.after = after
        self.featurizer = featurizer
        self.inference = inference
        self.treatment_type = treatment_type
        self.outcome_model = outcome_model
        self.propensity_model = propensity_model

    @classmethod
    def _from_serialized(cls, saved: SerializedModel) -> HTEFS:
        """The model that `load` gives."""
        return cls(**saved.facts["options"])._set_fitted_attributes(saved)

    @classmethod
    def from_plan(cls, path: str | Path, **parameters: Any) -> HTEFS:
        """An unfitted model that repeats the fit of a plan, with its edits. `parameters` replace the plan's options."""
        plan = services.Plan.load(path)
        model = cls(**plan.get_options(parameters))
        model._plan = plan.model_dump()
        return model

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any,
        sample_weight: Any = None,
        groups: Any = None,
        event: Any = None,
        assigned: Any = None,
        counts: Any = None,
        entry: Any = None,
        propensity: Any = None,
    ) -> HTEFS:
        """Choose the columns of `X` and estimate the effect of `treatment` on `y`.

        Each argument but `X` has one value per row, or is the name of a column of `X`.

        Args:
            X: The table.
            y: The outcome. The average allows for the rows that have none.
            treatment: Each row's arm or dose.
            sample_weight: Sampling weights.
            groups: Rows of one group are not independent. Groups that hold both arms are adjusted for.
            event: 1 where the time `y` ended in the event, and 0 where it is censored. For an outcome of two labels,
                the label that counts as 1.
            assigned: 1 where the treatment was offered. The effect is then that among compliers.
            counts: How many rows of the long table each row stands for.
            entry: For a time to an event, the time at which each row came under observation (delayed entry).
            propensity: Each row's known probability of the treated arm, or one number for all rows. With several arms,
                a dict or DataFrame of those by arm.
        """
        vectors = {"weights": sample_weight, "groups": groups, "event": event, "assigned": assigned, "counts": counts}
        vectors["entry"] = entry
        if isinstance(propensity, Mapping | pd.DataFrame):
            vectors |= {f"propensity of {arm}": values for arm, values in propensity.items()}
        else:
            vectors["propensity"] = propensity
        vectors = {"treatment": treatment, "outcome": y, **vectors}
        if self._plan:
            X, vectors = services.Plan.model_validate(self._plan).apply(X, vectors)
        result = fit_table(X, options=self.get_params(deep=False), **vectors)
        self._vectors_ = vectors  # The final underscore keeps these rows out of a pickle.
        given = {name: value for name, value in vectors.items() if value is not None and name != "outcome"}
        self._vector_names = {name: value if isinstance(value, str) else None for name, value in given.items()}
        return self._set_fitted_attributes(result)

    def predict(self, X: Any, doses: Any = None) -> Any:
        """The effect for each row of `X`. With several arms, a DataFrame. For a Dask DataFrame, Dask's own kind.

        For a dose it is the slope per unit or, with `doses=(a, b)`, the effect of changing the dose from a to b.
        """
        scoring = self._select_scoring(doses)
        if hasattr(X, "map_partitions"):
            return score_lazily(scoring, X)[0]
        return self._label_rows_by_arm(scoring.predict(X))

    def predict_interval(self, X: Any, alpha: float = 0.05, doses: Any = None) -> tuple[Any, Any]:
        """The low and high ends of each row's interval, wide enough for every reading of the uncertain columns."""
        scoring = self._select_scoring(doses)
        if hasattr(X, "map_partitions"):
            return score_lazily(scoring, X, alpha)[1:]
        low, high = map(self._label_rows_by_arm, scoring.predict_interval(X, alpha))
        return low, high

    def ate_interval(self, alpha: float = 0.05) -> tuple[Any, Any]:
        """The interval of the average effect, wide enough for every reading of the uncertain columns."""
        low, high = zip(*(predictor.average_interval(alpha) for predictor in self._scoring.predictors), strict=True)
        return self._label_by_arm(low), self._label_by_arm(high)

    def estimate_dose_response(self, doses: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The mean outcome if every row had each of `doses`, with a simultaneous band: dose, mean, low and high.

        Doses that the data do not support get NaN. By default, a grid over those that they do.
        """
        return services.doses.estimate_dose_response(self.estimate_, doses, alpha)

    def explain(self, X: Any, arm: Any = None, with_base: bool = False) -> pd.DataFrame:
        """How far each modifier moves the effect of each row of `X`. With several arms, name one.

        `with_base` adds a first column, "(base value)", with which each row sums to its effect.
        """
        treated = self._scoring.arms[1:]
        if arm not in treated and (arm is not None or len(treated) > 1):
            raise InputError(f"arm must be one of {', '.join(map(repr, treated))}, but it is {arm!r}.")
        index = 0 if arm is None else treated.index(arm)
        table = self._scoring.contributions(X, index)
        if with_base:
            table.insert(0, "(base value)", self._scoring.predict(X)[:, index] - table.to_numpy(float).sum(axis=1))
        return table

    def best_arm(self, X: Any, lower_is_better: bool = False) -> Array:
        """The arm with the best expected outcome for each row of `X`, the control included, whatever it costs."""
        return self._apply_rule(X, Rule([0] * len(self._scoring.predictors), lower_is_better))

    def assign(self, X: Any) -> Array:
        """The arm for each row of `X` under the policy that a loaded model was saved with."""
        if self._scoring and not (self._saved and self._saved.rule):
            raise InputError("This model was not saved with a policy. Use `policy(cost, budget).assign(X)`.")
        return self._apply_rule(X, self._saved.rule)

    def subgroups(self, by: Any = None, **rows: Any) -> pd.DataFrame:
        """The effect in each level of the columns `by`, or else of the modifiers, with a test of interaction."""
        result = self._get_result(rows)
        return analyse(result, {"name": "subgroups", "by": self.modifiers_ if by is None else by}).table

    def policy(
        self, cost: Any = 0, budget: float | None = None, lower_is_better: bool = False, spend: Any = None, **rows: Any
    ) -> Any:
        """Whom to treat. `cost` is a number, a column's name, or a dict of those by arm, in the outcome's units.

        `budget` is a share of the rows. `spend` is a budget in money; `cost` is then in money too.
        """
        request = {"name": "policy", "cost": cost, "budget": budget, "lower_is_better": lower_is_better, "spend": spend}
        return analyse(self._get_result(rows), request).value

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        policy: Any = None,
        pre: Iterable[Hashable] = (),
        randomized: bool = False,
        horizon: float | None = None,
        alpha: float = 0.05,
        **arguments: Any,
    ) -> pd.DataFrame:
        """On new rows, with no refit: `ate`, `calibration_slope`, `rate` and `policy_gain`, each with its interval.

        `y`, and `treatment` and the other `arguments` of `fit`, default to the columns that the fit used. `policy`
        defaults to the saved one. Only the kept columns and `pre` are adjusted for.
        """
        scoring, facts = self._scoring, collect_facts(self.result_) if self.result_ else self._saved.facts
        facts = {**facts, "options": self.get_params(deep=False)}
        arguments |= {"outcome": y, "weights": arguments.pop("sample_weight", None)}
        options = {"pre": pre, "randomized": randomized, "horizon": horizon}
        return services.evaluate_model(scoring, self._get_rule(policy), facts, X, arguments, **options).build_table(
            alpha
        )

    def export_sql(self, table: str, dialect: str = "duckdb", policy: Any = None) -> str:
        """One SELECT of `table` with each row's `effect`, and its `recommended` arm under `policy` or the saved one."""
        return services.build_query(self._scoring, self._get_rule(policy), table, dialect)

    def transform(self, X: Any) -> pd.DataFrame:
        """The kept columns of `X`, as they are, for use with any other library."""
        return self._scoring.encoder.select_columns(X, self.features_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        unnamed = [f"x{index}" for index in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", unnamed) if input_features is None else input_features
        if list(names) != list(getattr(self, "feature_names_in_", names)):
            raise InputError("input_features is not equal to feature_names_in_.")
        if len(names) != self.n_features_in_:
            raise InputError(f"input_features should have length equal to the {self.n_features_in_} columns of X.")
        return np.asarray([*names, *self.roles_.index[len(names) :]], dtype=object)[self.roles_.kept.to_numpy()]

    def score(self, X: Any, y: Any, treatment: Any = None, sample_weight: Any = None, **vectors: Any) -> float:
        """Minus the R-loss of the predicted effects on these rows, so that higher is better, as searches expect.

        `vectors` are the further arguments of `fit`, such as `event`. One that `fit` got by name is read from `X`.
        """
        check_is_fitted(self)
        given = {"treatment": treatment, "weights": sample_weight, **vectors}
        vectors = {"treatment": None, **self._vector_names} | {k: v for k, v in given.items() if v is not None}
        for name in ROUTED_VECTORS:
            if name in vectors and vectors[name] is None:
                raise InputError(
                    f"A score needs each row's {name}. In a search, keep it in X and pass its name as {name}=, or "
                    "call sklearn.set_config(enable_metadata_routing=True) first."
                )
        return -services.compute_held_out_loss(self._scoring, X, y, options=self.get_params(deep=False), **vectors)

    def summary(self, verbose: bool = False) -> str:
        """The result in a screen of plain text. `verbose` gives every column and check, unless the model was loaded."""
        check_is_fitted(self)
        if self.result_ is None:
            return self._saved.facts["summary"]
        return services.reports.format_summary(self.result_, analyse_all(self.result_), verbose)

    def report(self, path: str | Path, analyses: Mapping[str, Mapping[str, Any]] | None = None, **rows: Any) -> None:
        """Write one self-contained HTML page or, under a name that ends in .json, what result.json holds.

        `analyses` has parameters by name, as `{"policy": {"cost": 1}}`.
        """
        result, path = self._get_result(rows), Path(path)
        write = services.reports.write_record if path.suffix.lower() == ".json" else services.reports.write_report
        write(result, analyse_all(result, analyses), path)

    def save(self, path: str | Path, policy: Any = None) -> None:
        """Write the model, with none of its rows, for `load` and `htefs predict`, which applies the `policy` too."""
        path, saved = Path(path).expanduser(), self._to_serialized_model(policy and policy.rule)
        if path.suffix.lower() not in PICKLE_SUFFIXES:
            return saved.write(path)
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(
                pickle.dumps(type(self)(**self.get_params(deep=False))._set_fitted_attributes(saved))
            )
        return None

    def save_plan(self, path: str | Path) -> None:
        """Write the options, the data's checksum and each column's timing as TOML, for `from_plan`."""
        check_is_fitted(self)
        if self.result_ is None:
            raise InputError("A plan holds the checksum of the rows, which a loaded model lacks. Save it after `fit`.")
        services.save_plan(path, self.result_, self._vectors_)

    def __sklearn_clone__(self) -> HTEFS:
        """A clone keeps the plan, which says which columns to ignore."""
        model = super().__sklearn_clone__()
        model._plan = self._plan
        return model

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the parameters and the data of a model file, and so no row."""
        if not hasattr(self, "result_"):
            return dict(self.__dict__)
        settings = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        return settings | {"_saved": self._to_serialized_model().to_data()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        HTEFS.__init__(self)  # A parameter that is newer than the pickle gets its default.
        if "_treatment_column" in state:  # a pickle of 0.2.0
            state["_vector_names"] = {"treatment": state.pop("_treatment_column")}
        self.__dict__.update(state)
        if state.get("_saved"):
            self._set_fitted_attributes(SerializedModel.from_data(state["_saved"]))

    def __deepcopy__(self, memo: dict[int, Any]) -> HTEFS:
        """A copy keeps the rows, which a pickle would not. What was fitted never changes, so both share it."""
        copied = type(self).__new__(type(self))
        for name, value in vars(self).items():
            setattr(copied, name, value if name in ("result_", "_saved") else deepcopy(value, memo))
        return copied

    def _repr_html_(self) -> str:
        result = getattr(self, "result_", None)
        return estimator_html_repr(self) if result is None else services.reports.render_notebook_view(result)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": self.summary() if hasattr(self, "ate_") else repr(self), "text/html": self._repr_html_()}

    @property
    def estimate_(self) -> Any:
        """The first arm's fit, whose `effects` are what the estimator returned."""
        return self._scoring.predictors[0]

    @property
    def _scoring(self) -> Scoring:
        check_is_fitted(self)
        return self._saved.scoring if self.result_ is None else self.result_.scoring

    def _apply_rule(self, X: Any, rule: Rule) -> Array:
        if supports(self.estimate_.effects, HasDoseResponse):
            return services.doses.assign_doses(self._scoring, X, rule)
        return self._scoring.assign(X, rule)

    def _select_scoring(self, doses: Any) -> Scoring:
        return self._scoring if doses is None else services.doses.select_dose_contrast(self._scoring, doses)

    def _set_fitted_attributes(self, fit: Result | SerializedModel) -> HTEFS:
        """Set the fitted attributes."""
        self.result_: Result | None = fit if isinstance(fit, Result) else None
        self._saved: Any = None if isinstance(fit, Result) else fit
        facts = collect_facts(fit) if isinstance(fit, Result) else fit.facts
        self.arms_ = [] if supports(fit.scoring.predictors[0].effects, HasDoseResponse) else list(fit.scoring.arms)
        self.ate_ = self._label_by_arm([predictor.average for predictor in fit.scoring.predictors])
        self.population_, self.notes_ = facts["population"], facts["notes"]
        self.readings_, self.questions_ = facts["readings"], facts["questions"]
        index = pd.Index(facts["columns"], dtype=object, name="column", tupleize_cols=False)
        self.roles_ = fit.roles if isinstance(fit, Result) else pd.DataFrame(facts["roles"], index)
        self.features_, self.modifiers_ = (list(compress(index, facts["roles"][key])) for key in ("kept", "modifier"))
        index = index[: len(fit.scoring.encoder.columns)]  # A design may have derived further columns.
        self.n_features_in_ = len(index)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(label, str) for label in index):
            self.feature_names_in_ = index.to_numpy()
        return self

    def _get_rule(self, policy: Any) -> Rule | None:
        return policy.rule if policy else self._saved and self._saved.rule

    def _to_serialized_model(self, rule: Rule | None = None) -> SerializedModel:
        check_is_fitted(self)
        if self.result_ is None:
            return evolve(self._saved, rule=rule or self._saved.rule)
        return SerializedModel.from_result(self.result_, self.summary(), rule)

    def _get_result(self, rows: Mapping[str, Any]) -> Result:
        """The fit with its rows. A loaded model has none, and gets them as the arguments that `fit` had."""
        check_is_fitted(self)
        if self.result_ is not None and not rows:
            return self.result_
        if not rows:
            raise InputError(
                "A saved model holds no rows. Pass those that it was fitted on, as X=, y= and treatment=, and "
                "whatever else `fit` was given."
            )
        again = clone(self).fit(**rows)
        if again.features_ != self.features_ or not np.allclose(again.ate_, self.ate_, rtol=1e-6, atol=0):
            raise InputError("These rows do not give this model: it was fitted on others, or by another release.")
        return again.result_

    def _label_rows_by_arm(self, values: Array) -> Any:
        return values[:, 0] if values.shape[1] == 1 else pd.DataFrame(values, columns=self.arms_[1:])

    def _label_by_arm(self, values: Sequence[float]) -> Any:
        return values[0] if len(values) == 1 else pd.Series(values, self.arms_[1:])


def _restore_with_rows(attributes: dict[str, Any]) -> HTEFS:
    model: HTEFS = HTEFS.__new__(HTEFS)
    model.__dict__ = attributes
    return model


# A pickle holds no rows, but a model that a joblib worker returns must behave as one fitted in this process.
reduction.register(HTEFS, lambda model: (_restore_with_rows, (dict(vars(model)),)))
