"""The timing source `language-model`. Without a model it has no evidence, and imports no client."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import field, frozen, validators
from scipy.special import logit

from htefs_core import Evidence, InputError, Problem, hookimpl
from htefs_plugins.shared.parameters import require_integer, validate_positive

from .prompt import Prompt, build_prompts

# The probability of a column about which the model knows nothing: the share of post-treatment columns in a study.
BASE_RATE = 0.2
# A model's 0% or 100% is not certainty.
MIN_PROBABILITY = 0.01

_optional_text = validators.optional(validators.and_(validators.instance_of(str), validators.min_len(1)))


@frozen
class LanguageModel:
    """Asks a language model when each column was measured. It sends names, descriptions and `study`, never a cell.

    The server speaks OpenAI's chat API. Its address and key come from OPENAI_BASE_URL and OPENAI_API_KEY, and are no
    parameters, so that a plan or a config can neither hold a key nor redirect one.

    Args:
        model: The model's name on the server. Without one the source is off.
        study: One sentence on the study: the treatment, the outcome, and when each occurred.
        timeout: Seconds to wait for each attempt of a request.
        max_retries: Further attempts after a timeout, a rate limit or a server error.
        temperature: The sampling temperature. By default the server's, because reasoning models accept no other.
        columns_per_request: A wider table is sent in parts.
        cache: Whether to reuse and store replies in the user's cache directory.
        reply: A reply that a plan recorded. With it, no request is made.
    """

    model: str | None = field(default=None, validator=_optional_text)
    study: str | None = field(default=None, validator=_optional_text)
    timeout: float = field(default=300.0, validator=validate_positive)
    max_retries: int = field(default=2, validator=require_integer(0))
    temperature: float | None = field(default=None, validator=validators.optional(validators.ge(0)))
    columns_per_request: int = field(default=150, validator=require_integer(1))
    cache: bool = field(default=True, validator=validators.instance_of(bool))
    reply: Mapping[str, Any] | None = field(default=None, hash=False, repr=False)

    def weigh(self, problem: Problem, columns: Sequence[int]) -> dict[int, Evidence]:
        if self.model is None:
            return {}
        answers = self.get_reply(problem)["columns"]
        labels = {node: str(problem.label(node)) for node in columns}
        return {node: _to_evidence(**answers[label]) for node, label in labels.items() if label in answers}

    def estimate_randomization(self, problem: Problem) -> float | None:
        return None if self.model is None else _clip_probability(self.get_reply(problem)["randomized"])

    def build_prompts(self, problem: Problem) -> list[Prompt]:
        return build_prompts(problem, self.study, self.columns_per_request)

    def get_reply(self, problem: Problem) -> dict[str, Any]:
        """The validated reply as plain data: the recorded one, or else the cache's or the server's."""
        from .client import Client
        from .reply import merge_replies, validate_recorded_reply

        if self.reply is not None:
            return validate_recorded_reply(self.reply)
        if self.model is None:
            raise InputError("The timing source 'language-model' needs a model. Pass language_model=.")
        client = Client(self.model, self.timeout, self.max_retries, self.temperature, self.cache)
        return problem.memo(self, lambda: merge_replies([client.get_reply(p) for p in self.build_prompts(problem)]))


def _to_evidence(probability: float, reason: str) -> Evidence:
    log_odds = logit(_clip_probability(probability)) - logit(BASE_RATE)
    return Evidence(float(log_odds), f'the language model says "{reason}"' if reason else "the language model says so")


def _clip_probability(probability: float) -> float:
    return min(max(probability, MIN_PROBABILITY), 1 - MIN_PROBABILITY)


@hookimpl
def htefs_timing() -> type[LanguageModel]:
    return LanguageModel
