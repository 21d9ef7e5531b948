"""/v1/embeddings."""

import base64
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from dragoman._streams import run_async
from dragoman.server.errors import HttpError
from dragoman.server.fields import Fields, Refusal
from dragoman.server.retrieval import MAX_TEXTS, EmbeddingRequest, Retrieval


class EmbeddingFields(Fields):
    refusals: ClassVar[Mapping[str, Refusal]] = {
        "add_special_tokens": Refusal(neutral=(True,)),
        "embd_normalize": Refusal("Vectors have unit length.", neutral=(2,)),
        "embed_dtype": Refusal(neutral=("float32",)),
        "endianness": Refusal(neutral=("native", "little")),
        "input_type": Refusal("Use prompt_name or prompt."),
        "normalize": Refusal("Vectors have unit length.", neutral=(True,)),
        "task": Refusal("Use prompt_name or prompt."),
        "truncate_prompt_tokens": Refusal("Set truncate to cut what the model cannot read."),
        "use_activation": Refusal("Vectors have unit length.", neutral=(True,)),
    }

    model: str | None = None
    input: str | Annotated[list[Any], Field(min_length=1, max_length=MAX_TEXTS)]
    encoding_format: Literal["", "float", "base64"] = "float"
    dimensions: int | None = None
    pooling: Literal["mean", "last"] | None = None
    prompt_name: str | None = None
    prompt: str | None = None
    truncate: bool = False


async def embed(retrieval: Retrieval, http: Request, fields: EmbeddingFields) -> Response:
    texts = [fields.input] if isinstance(fields.input, str) else fields.input
    if not all(isinstance(text, str) for text in texts):
        # Clients that send ids make them with OpenAI's tokenizer, which is not the model's.
        raise HttpError(400, "input must be a string or a list of strings, not token ids.")
    request = EmbeddingRequest(
        fields.model,
        texts,
        dimensions=fields.dimensions,
        truncate=fields.truncate,
        prompt_name=fields.prompt_name,
        prompt=fields.prompt,
        pooling=fields.pooling,
    )
    name, vectors, tokens = await retrieval.embed(http, request)

    def write(_: object) -> Response:
        if fields.encoding_format == "base64":
            rows = [base64.b64encode(row.tobytes()).decode() for row in vectors.astype("<f4")]
        else:
            rows = vectors.tolist()
        data = [
            {"object": "embedding", "index": index, "embedding": row}
            for index, row in enumerate(rows)
        ]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return JSONResponse({"object": "list", "model": name, "data": data, "usage": usage})

    return await run_async(write)
