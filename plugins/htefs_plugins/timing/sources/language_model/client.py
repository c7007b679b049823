"""Structured requests to an OpenAI-compatible server, with a cache of the validated replies."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from attrs import frozen
from platformdirs import user_cache_path
from pydantic import HttpUrl, ValidationError

from htefs_core import InputError

from .prompt import Prompt
from .reply import RecordedReply, create_reply_model, describe_violation, to_recorded_reply

MAX_SERVER_MESSAGE_LENGTH = 300
# The client requires a key, which a local server ignores.
PLACEHOLDER_KEY = "no-key"

log = logging.getLogger("htefs")


@frozen
class Client:
    model: str
    timeout: float
    max_retries: int
    temperature: float | None
    cache: bool

    def get_reply(self, prompt: Prompt) -> dict[str, Any]:
        """The reply in its recorded form, from the cache or else from the server."""
        if not self.cache:
            return self._request_reply(prompt)
        request = [os.environ.get("OPENAI_BASE_URL"), self.model, self.temperature, str(prompt), prompt.labels_by_key]
        digest = hashlib.sha256(json.dumps(request).encode()).hexdigest()
        path = user_cache_path("htefs") / "language-model" / f"{digest}.json"
        # An absent or truncated file is a cache miss.
        with suppress(OSError, ValidationError):
            return RecordedReply.model_validate_json(path.read_bytes()).model_dump()
        reply = self._request_reply(prompt)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(json.dumps(reply), "utf-8")
        except OSError as error:
            log.warning("The language model's reply was not cached: %s", error)
        return reply

    def _request_reply(self, prompt: Prompt) -> dict[str, Any]:
        if not find_spec("openai"):
            raise InputError(
                'language_model needs an extra. In the source directory of htefs, run: pip install ".[language-model]"'
            )
        import openai

        api_key, base_url = (os.environ.get(name, "").strip() for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"))
        if not api_key and not base_url:
            raise InputError(
                f"The language model {self.model!r} has no server. Set OPENAI_BASE_URL, as in "
                "http://localhost:11434/v1 for Ollama, and OPENAI_API_KEY if the server needs a key."
            )
        if base_url:
            _validate_url(base_url)
        with openai.OpenAI(
            api_key=api_key or PLACEHOLDER_KEY, timeout=self.timeout, max_retries=self.max_retries
        ) as client:
            host = client.base_url.netloc.decode()
            log.info("Asking the language model %s at %s", self.model, host)
            try:
                message = (
                    client.chat.completions.parse(
                        model=self.model,
                        messages=[
                            {"role": "system", "content": prompt.instructions},
                            {"role": "user", "content": prompt.table_description},
                        ],
                        response_format=create_reply_model(prompt.labels_by_key),
                        temperature=openai.omit if self.temperature is None else self.temperature,
                    )
                    .choices[0]
                    .message
                )
            # The client does not validate the response: a body that is no chat completion raises the last three.
            except (openai.OpenAIError, ValueError, AttributeError, TypeError, IndexError) as error:
                failure = self._describe_failure(error, api_key)
            else:
                if message.parsed is not None:
                    return to_recorded_reply(message.parsed, prompt.labels_by_key)
                failure = (
                    f"refused: {_quote_message(message.refusal, api_key)}"
                    if message.refusal
                    else "gave an empty reply."
                )
        # Raised outside the `except` block, so that no traceback shows the client's error, which may quote the key.
        raise InputError(f"The language model {self.model!r} at {host} {failure}")

    def _describe_failure(self, error: Exception, api_key: str) -> str:
        import openai

        attempts = f"with max_retries={self.max_retries}"
        match error:
            case openai.APITimeoutError():
                return f"did not reply within timeout={self.timeout:g} seconds, {attempts}."
            case openai.APIConnectionError():
                return "cannot be reached. Check OPENAI_BASE_URL, and that the server is running."
            case openai.AuthenticationError():
                return "rejected the key (HTTP 401). Check OPENAI_API_KEY."
            case openai.RateLimitError():
                return f"is over its rate limit or quota (HTTP 429), {attempts}: {_quote_message(error.body, api_key)}"
            case openai.APIStatusError():
                return f"failed with HTTP {error.status_code}: {_quote_message(error.body, api_key)}"
            case openai.LengthFinishReasonError():
                return "truncated its reply at a token limit. Raise the server's limit, or lower columns_per_request."
            case openai.ContentFilterFinishReasonError():
                return "withheld its reply because of a content filter."
            case ValidationError():
                return f"gave a reply that does not match the schema: {describe_violation(error)}"
        return "did not respond with a chat completion. OPENAI_BASE_URL usually ends in /v1."


def _validate_url(base_url: str) -> None:
    """The message omits the URL, which may hold a password."""
    try:
        HttpUrl(base_url)
    except ValidationError as error:
        raise InputError(
            f"OPENAI_BASE_URL must be like http://localhost:11434/v1: {describe_violation(error)}"
        ) from None


def _quote_message(body: object, api_key: str) -> str:
    """The server's message, without the key and with control characters escaped."""
    text = str(body.get("message", body) if isinstance(body, dict) else body)
    return repr((text.replace(api_key, "[key]") if api_key else text)[:MAX_SERVER_MESSAGE_LENGTH])
