"""Embedding models: a local ONNX one, or any OpenAI-compatible endpoint. Every failure is `Unavailable`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from skillapp.config.message import Message
from skillapp.config.settings import read_settings
from skillapp.discovery.providers.endpoints import azure_headers, route_url, stated_reason
from skillapp.errors import Unavailable

Vectors = NDArray[np.float32]
_MOST_TOKENS = 256
_MOST_CHARACTERS = 2_000


class Embedder(Protocol):
    identity: str
    """Vectors are cached under it."""

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text."""


def configured_embedder() -> Embedder:
    settings = read_settings()
    if settings.embedding_url:
        return EndpointEmbedder(settings.embedding_url, settings.embedding_model, settings.embedding_key)
    return OnnxEmbedder(settings.embedding_model)


def unit(vectors: Vectors) -> Vectors:
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)).astype(np.float32)


class OnnxEmbedder:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or a name on Hugging Face, with `tokenizer.json` and `onnx/model.onnx`."""
        try:
            import onnxruntime
            from tokenizers import Tokenizer

            weights, vocabulary = _model_files(model)
            options = onnxruntime.SessionOptions()
            # One thread: the other cores are for calls.
            options.intra_op_num_threads = 1
            self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
            self._tokenizer = Tokenizer.from_file(str(vocabulary))
        except ImportError as error:
            raise Unavailable(
                Message(
                    "A local embedding model needs `uv tool install '.[semantic]'`, run in a clone of the repository."
                )
            ) from error
        except Exception as error:  # Both libraries raise plain exceptions.
            raise Unavailable(
                Message("The embedding model {model!r} cannot be loaded: {error}", model=model, error=error)
            ) from error
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._tokenizer.enable_padding()
        self.identity = f"{weights.resolve()} {weights.stat().st_mtime_ns}"

    def embed(self, texts: Sequence[str]) -> Vectors:
        encoded = [_readable(text) for text in texts]
        try:
            batch = self._tokenizer.encode_batch(encoded)
            ids = np.array([row.ids for row in batch], np.int64)
            mask = np.array([row.attention_mask for row in batch], np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            output = self._session.run(None, {each.name: inputs[each.name] for each in self._session.get_inputs()})[0]
        except Exception as error:
            raise Unavailable(Message("The embedding model failed: {error}", error=error)) from error
        return unit((output * mask[:, :, None]).sum(axis=1) if output.ndim == 3 else output)


class EndpointEmbedder:
    def __init__(self, url: str, model: str, key: str = "") -> None:
        import httpx2

        try:
            self._url = route_url(url, "/embeddings")
        except ValueError:
            raise Unavailable(Message("SKILL_CONSOLE_EMBEDDING_URL is not an address.")) from None
        self._model, self._key = model, key
        headers = {"Authorization": f"Bearer {key}", **azure_headers(url, key)} if key else {}
        self._client = httpx2.Client(headers=headers, timeout=10)
        self.identity = f"{self._url} {model}"

    def embed(self, texts: Sequence[str]) -> Vectors:
        import httpx2

        try:
            reply = self._client.post(self._url, json={"model": self._model, "input": list(map(_readable, texts))})
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise Unavailable(Message("The embedding endpoint gave no vectors: {error}", error=repr(error))) from error
        try:
            rows = {row["index"]: row["embedding"] for row in reply.raise_for_status().json()["data"]}
            return unit(np.array([rows[place] for place in range(len(texts))], np.float32))
        except (httpx2.HTTPError, ValueError, LookupError, TypeError):
            said = stated_reason(reply.text, self._key)
            raise Unavailable(
                Message(
                    "The embedding endpoint gave no vectors, but {status_code}: {said}",
                    status_code=reply.status_code,
                    said=said,
                )
            ) from None


def _readable(text: str) -> str:
    """JSON can carry half a surrogate pair, which no tokenizer takes, and endpoints refuse an empty text."""
    return text[:_MOST_CHARACTERS].encode(errors="replace").decode() or " "


def _model_files(model: str) -> tuple[Path, Path]:
    folder = Path(model).expanduser()
    if not folder.is_dir():
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model, "onnx/model.onnx")), Path(hf_hub_download(model, "tokenizer.json"))
    nested = folder / "onnx" / "model.onnx"
    return nested if nested.exists() else folder / "model.onnx", folder / "tokenizer.json"
