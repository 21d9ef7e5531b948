"""The Rust core. Private: everything here may change between releases.

Failures are raised as the classes of `dragoman.errors`. Calls that take time release the
interpreter lock and answer Ctrl-C.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import NotRequired, Unpack

_Path: TypeAlias = str | os.PathLike[str]
Task: TypeAlias = Literal["chat", "translation", "embedding", "reranking"]

class LoadOptions(TypedDict, total=False):
    precision: str  # auto, float32, int8 or int4
    threads: int | None
    prompt_threads: int | None
    cpus: str | None  # such as "0-3,8"
    priority: str  # low, normal or high
    context_size: int | None
    cache_bits: int | None  # 16 or 8; float32 precision always has a float32 cache
    cache_bytes: int | None  # cap on the key/value cache
    adapters: Sequence[tuple[str, float]]  # a PEFT folder or GGUF file, and its scale
    mmap: bool | None  # None maps the weights of a chat model that do not fit the memory
    mmap_folder: str | None
    draft: str | None  # a small chat model with the same vocabulary
    skip_draft_head: bool  # leaves out the checkpoint's own multi-token head
    pooled: bool  # loads an embedding model that is built on a chat family as such, not for chat

class HeadInfo(TypedDict):
    pooling: list[str]  # by the names of sentence-transformers; the results are concatenated
    dimensions: int
    normalizes: bool  # whether the checkpoint asks for that; `summarize` never does it

class ModelInfo(TypedDict):
    architecture: str  # `model_type`, GGUF's `general.architecture`, or "bergamot"
    format: Literal["safetensors", "pytorch", "gguf", "marian", "qvac"]
    task: Task
    has_encoder: bool
    aligns: bool  # whether it names a head of its cross-attention that gives word alignments
    parameters: int
    tensor_types: dict[str, int]  # parameters by stored type
    layers: int
    width: int
    vocabulary_size: int
    source_vocabulary_size: int | None
    context_size: int  # the most decoder positions, prompt included
    source_size: int | None  # the most source tokens
    head: HeadInfo | None  # of an embedding model or a reranker

class LoadedInfo(ModelInfo):
    precision: str  # float32, int8, int4, or "stored" for a quantized file kept as it is
    weight_bytes: int
    mmap: bool  # whether the weights are mapped from a file
    drafter: Literal["model", "head"] | None
    cache_bits: int
    cache_bytes: int
    threads: int
    prompt_threads: int
    fingerprint: str  # equal only where an exported cache is valid

class Preview(TypedDict, total=False):
    """What a model needs at the default settings. It is empty for an adapter."""

    architecture: str
    task: Task
    has_encoder: bool
    is_causal: bool  # even an embedding model can then generate
    layers: int
    width: int
    context_size: int
    weight_bytes: int  # present where all tensors are listed
    cache_tokens: int
    cache_bytes: int  # for one sequence of `cache_tokens`
    memory_bytes: int  # of the machine or its container
    mmap_above: int  # the most bytes of a chat model's weights that stay in memory

class Trigger(TypedDict):
    """Starts a lazy grammar, which must accept the text from the match (or its first group) on."""

    kind: Literal["token", "word", "pattern", "pattern_at_start"]
    value: str | int  # an id for a token

class Reasoning(TypedDict):
    """Triggers are ignored inside the block, and `close` is forced after `budget` tokens."""

    open: str
    close: str
    opened: bool  # by the prompt
    budget: NotRequired[int | None]

class Decoding(TypedDict, total=False):
    """Unknown names and values out of range raise `InputError`. Meanings follow transformers."""

    max_tokens: int | None  # generated tokens, with the end token; None fills the context
    min_tokens: int  # end tokens are banned until this many are generated
    end_tokens: Sequence[int]
    ignore_eos: bool  # bans the end tokens
    force_end: bool  # the last token allowed is an end token; the finish reason stays "length"
    banned: Sequence[Sequence[int]]  # `bad_words_ids`
    beam_size: int  # 1
    n_best: int  # 1; at most `beam_size`
    length_penalty: float  # 1
    early_stopping: bool | Literal["never"]
    renormalize: bool  # beam scores are normalized again after bans and penalties
    temperature: float  # 0, which is greedy; sampling needs `beam_size` 1
    top_k: int  # 0, which is off
    top_p: float
    min_p: float
    typical_p: float
    mirostat_tau: float  # 0, which is off
    mirostat_eta: float
    seed: int | None
    repetition_penalty: float  # over prompt and output
    penalty_window: int | None  # how far back `repetition_penalty` looks; None is everything
    presence_penalty: float  # over the output
    frequency_penalty: float
    no_repeat_ngram_size: int
    dry_multiplier: float  # 0, which is off
    dry_base: float
    dry_allowed_length: int
    logit_bias: Sequence[tuple[int, float]]
    logprobs: int | None  # None: none; 0: of each chosen token; n: the n likeliest too
    speculate: bool  # True; guesses tokens, and never changes the output
    draft_tokens: int | None  # guesses in each step; None is as many as pay
    # The rest needs a `Vocabulary`.
    dry_breakers: Sequence[str]
    stop: Sequence[str]  # in the raw text, which leaves them out
    preserved_tokens: Sequence[str]  # control tokens that appear as text, to grammars too
    grammar: str | None  # llguidance's Lark, over plain text
    triggers: Sequence[Trigger]  # none: the grammar holds from the first token
    reasoning: Reasoning | None

class Input(TypedDict):
    # Decoder tokens; for translation the start token and what follows it.
    prompt: NotRequired[Sequence[int]]
    source: NotRequired[Sequence[int]]  # encoder tokens
    second_segment: NotRequired[int | None]  # where the source's second token type starts
    source_prompt: NotRequired[int]  # this many first source tokens are an embedder's prompt
    forced: NotRequired[int]  # this many last prompt tokens count as generated (a language tag)
    max_tokens: NotRequired[int]  # overrides `Decoding`
    seed: NotRequired[int]  # overrides `Decoding`
    # For a chat, whose next turn will want this one's cache: who wrote the last message.
    turn: NotRequired[Literal["user", "other"] | None]
    is_retry: NotRequired[bool]  # repeats one prompt of many, so the others need not be kept
    scope: NotRequired[str]  # no cache is shared between scopes
    group: NotRequired[str | None]  # jobs whose first inputs name one group take turns as one
    align: NotRequired[bool]  # asks for `Hypothesis.alignment`

@final
class Hypothesis:
    tokens: list[int]  # after the prompt, with the end token if there is one
    logprobs: list[float]  # one per token; empty unless asked for or found by beam search
    top_logprobs: list[list[tuple[int, float]]]
    alignment: bytes  # float32 [tokens, source tokens]; empty unless asked of a model that aligns
    text: str  # empty without a `Vocabulary`
    finish_reason: Literal["stop", "length", "cancelled"]

@final
class Outcome:
    hypotheses: list[Hypothesis]  # best first, never empty for `generate`
    values: NDArray[np.float32]  # only from `evaluate` and `summarize`
    prompt_tokens: int  # source tokens where there is an encoder
    cached_tokens: int
    drafted_tokens: int  # guesses that were verified
    accepted_tokens: int
    prompt_seconds: float  # from admission to the first token
    generation_seconds: float
    first_token_seconds: float  # from submission

@final
class Job:
    """Inputs that run in the background, batched with all others. Dropping it cancels them."""

    def wait(self) -> list[Outcome]:
        """Blocks until all inputs end, and raises the first failure. Ctrl-C cancels the job."""
    def is_done(self) -> bool:
        """Whether `wait` would return at once."""
    def read(self) -> tuple[list[int], str] | None:
        """Blocks for the first input's new tokens and text; None once all was read.

        Text is whole characters and never part of a stop string. Beam search gives the tokens
        that all beams agree on. A failure ends the reading and is raised by `wait`.
        """
    def cancel(self) -> None:
        """Safe from any thread. Unfinished inputs end with the reason "cancelled"."""

@final
class Pieces:
    """A tokenizer's pieces by id, and their merges. Damage raises `ValueError`."""

    @staticmethod
    def from_gguf(path: _Path) -> Pieces | None: ...
    @staticmethod
    def from_json(json: bytes) -> tuple[Pieces, dict[str, Any]]:
        """Also returns the rest of a tokenizer.json."""
    def __len__(self) -> int: ...
    def __getitem__(self, id: int, /) -> str: ...
    def vocabulary(
        self,
        spelling: Literal["byte_level", "sentencepiece"],
        *,
        control: dict[int, str],  # hidden from the text unless preserved
        literal: dict[int, str],  # other added tokens
    ) -> Vocabulary: ...
    def describe(self, settings: dict[str, Any], hidden: set[str], separator: str) -> str:
        """A tokenizer.json in which no text leads to a hidden piece. `separator` comes last."""

@final
class Vocabulary:
    """The bytes of each token, for streaming, stop strings and grammars."""

    @property
    def longest(self) -> int: ...
    def token_bytes(self, token: int) -> bytes: ...

@final
class Model:
    """Weights, their cache and their scheduler. Safe from any thread, and after a fork."""

    def __new__(
        cls,
        path: _Path,  # a checkpoint folder, a GGUF file (any part), or a Marian or qvac binary
        shortlist: bytes | None = None,  # a binary lexical shortlist
        meanwhile: Callable[[], object] | None = None,  # runs on this thread while weights load
        **options: Unpack[LoadOptions],
    ) -> Model: ...
    @property
    def info(self) -> LoadedInfo: ...
    def generate(
        self,
        inputs: Sequence[Input],
        decoding: Decoding,
        vocabulary: Vocabulary | None = None,
        parser: ReplyParser | None = None,  # unfed; generation ends where a copy of it would stop
    ) -> Job:
        """Checks everything first: `InputError`, `ContextOverflowError` or `GrammarError`.

        A Bergamot decoder starts from a zero vector whatever its first prompt token is.
        """
    def evaluate(
        self,
        inputs: Sequence[Input],
        output: Literal["logits", "logprobs", "mean_state", "last_state"],
    ) -> Job:
        """Runs the prompts without generating.

        `values` is [positions, vocabulary] for logits, [positions - 1, 1] for the log-probability
        of each prompt token after the first, and [1, width] for the pooled final states.
        """
    def summarize(self, inputs: Sequence[Input]) -> Job:
        """Runs each source through the encoder and its head. `values` is [1, dimensions]."""
    def export_cache(self, tokens: Sequence[int], scope: str = "") -> tuple[int, bytes]:
        """How many leading tokens are cached in a scope, and their state."""
    def import_cache(self, tokens: Sequence[int], data: bytes, scope: str = "") -> None:
        """Takes exactly the tokens that `export_cache` counted, on an equal fingerprint."""
    def close(self) -> None:
        """Cancels all jobs and frees the weights. Later calls raise `ModelError`."""

def inspect(path: _Path) -> ModelInfo:
    """Describes a model without reading its weights."""

def preview(path: _Path) -> Preview: ...
def check_config(config: str, folder: _Path | None = None) -> Preview:
    """Raises `ModelError` unless the text of a `config.json` is that of a model that runs.

    `folder` has the model's other small files, which may make it an embedding model.
    """

def inspect_header(start: bytes) -> Preview | None:
    """The same for the start of a GGUF file. None if that ends within the header."""

def gguf_metadata(path: _Path, vocabulary: bool = False) -> dict[str, Any]:
    """Arrays become lists, and arrays of unsigned bytes `bytes`.

    Without `vocabulary`, what `Pieces` reads is left out.
    """

def qvac_files(path: _Path) -> dict[str, bytes]:
    """The config and the tokenizers in one of qvac's files, as the original checkpoint has them."""

def convert(path: _Path, output: _Path, block_type: str, files: Mapping[str, bytes]) -> None:
    """Writes a translation model as one GGUF file, straight to `output`.

    Each of `files` becomes the metadata entry `dragoman.file.NAME`.
    """

def instruction_set() -> str: ...
def instruction_sets() -> list[str]:
    """Those that this processor can run."""

def default_threads() -> int:
    """Respects the affinity mask and container quotas."""

def block_size(block_type: str) -> tuple[int, int]:
    """Weights and bytes per block of a GGUF type such as "Q4_K"."""

def quantize(values: NDArray[np.float32], block_type: str) -> NDArray[np.uint8]:
    """[rows, columns] to [rows, bytes]: F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0 or Q5_1."""

def dequantize(blocks: NDArray[np.uint8], block_type: str) -> NDArray[np.float32]: ...

@final
class Matrix:
    """Blocks of any type, [rows, bytes], packed for multiplication."""

    def __new__(cls, blocks: NDArray[np.uint8], block_type: str) -> Matrix: ...
    def multiply(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """[n, columns] to [n, rows]."""

def elementwise(
    operation: Literal["add", "sub", "mul", "div"],
    left: NDArray[Any],
    right: NDArray[Any],
    out: NDArray[Any],
) -> None:
    """One shape, any strides for the inputs. Each is float32, float16, or bfloat16 as uint16."""

class Tool(TypedDict):
    name: str
    parameters: Mapping[str, Any]  # a JSON Schema
    strict: NotRequired[bool]  # as for `ReplyFormat.constraint`, for this tool alone

class PastCall(TypedDict):
    name: str
    arguments: Mapping[str, Any]
    id: NotRequired[str | None]

class Constraint(TypedDict):
    """The part of `Decoding` that a reply format decides."""

    grammar: str | None
    triggers: list[Trigger]
    preserved_tokens: list[str]
    stop: list[str]
    reasoning: Reasoning | None

class ParsedCall(TypedDict):
    id: str  # empty where the format has none
    name: str
    arguments: str  # the JSON text of an object: the streamed pieces joined
    raw: str
    error: str | None  # malformed, cut off or not a declared tool; the schema is not checked

class ParsedReply(TypedDict):
    content: str
    reasoning: str
    calls: list[ParsedCall]
    stop: str | None  # the stop string that ended the content

class ReplyEvent(TypedDict):
    """`call` starts call number `index`, with its name in `text`."""

    kind: Literal["content", "reasoning", "call", "arguments"]
    text: str
    index: int
    id: str  # of a `call`, where the format gives it before the arguments

@final
class ReplyParser:
    def feed(self, text: str) -> list[ReplyEvent]: ...
    def finish(self) -> tuple[list[ReplyEvent], ParsedReply]: ...

@final
class ReplyFormat:
    """One row of the table of reply formats, with the reasoning tags that a template uses."""

    def __new__(cls, name: str, template: str = "") -> ReplyFormat:
        """Also "content_only" and "generic", which any template can use."""
    @staticmethod
    def names() -> list[str]: ...
    @staticmethod
    def candidates(template: str) -> list[ReplyFormat]:
        """The formats whose markers a template's source holds, most specific first."""
    @property
    def name(self) -> str: ...
    @property
    def parallel_calls(self) -> bool: ...
    def parser(
        self,
        tools: Sequence[Tool] | None,
        prompt: str,
        inline_reasoning: bool = False,
        stop: Sequence[str] = (),  # end the reply where its content holds one
    ) -> ReplyParser:
        """With `tools` None any name is valid; with none in the list, nothing is a call.

        `prompt` may leave a reasoning block open.
        """
    def write_calls(self, calls: Sequence[PastCall]) -> str:
        """One turn's calls as a model writes them."""
    def constraint(
        self,
        tools: Sequence[Tool],  # only those that may be called
        prompt: str,
        *,
        required: bool = False,
        parallel: bool = True,
        schema: Mapping[str, Any] | None = None,  # for the content
        grammar: str | None = None,  # Lark, for the content, in place of a schema
        strict: bool = False,
    ) -> Constraint:
        """What no grammar can enforce is left out, so the caller must validate the result.

        With `strict`, it raises `GrammarError` instead, naming the tool, field and keyword.
        """

def check_grammar(grammar: str, text: str | None = None) -> bool:
    """Compiles a Lark grammar or raises `GrammarError`; then whether it accepts all of `text`."""
