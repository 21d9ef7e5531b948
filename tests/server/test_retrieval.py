"""Embedding models and rerankers, loaded at the start and on demand."""

import numpy as np
import ollama
import openai
import pytest
from dragoman import Embedder, Reranker
from retrieval.cases import LONG, REFERENCES, TEXTS
from server.process import serving

EMBEDDER = REFERENCES / "xlm-roberta"
RERANKER = REFERENCES / "bert-reranker"
SHORT = TEXTS[:4]


@pytest.fixture(scope="module", params=[[], ["--max-memory", "1G"]], ids=["loaded", "on demand"])
def server(request):
    with serving(f"vectors={EMBEDDER}", f"scores={RERANKER}", *request.param) as running:
        yield running


@pytest.fixture(scope="module")
def embedder():
    with Embedder(EMBEDDER, truncate=True) as model:
        yield model


def rerank(server, **fields):
    return server.http.post("/v1/rerank", json={"query": "ferry", "documents": SHORT} | fields)


def test_openai_gets_vectors_of_unit_length(server, embedder):
    answer = server.openai.embeddings.create(
        model="vectors", input=SHORT, dimensions=16, extra_body={"prompt_name": "document"}
    )
    expected = embedder.embed(SHORT, prompt_name="document", normalize=True, dimensions=16)
    assert np.array_equal(np.float32([row.embedding for row in answer.data]), expected)
    counts = [embedder.count_tokens(text, prompt_name="document") for text in SHORT]
    assert answer.usage.prompt_tokens == sum(counts)


def test_a_prompt_is_put_before_each_text(server):
    def embed(texts, prompt):
        return server.openai.embeddings.create(
            model="vectors", input=texts, extra_body={"prompt": prompt}
        )

    prompted = embed(SHORT, "passage: ")
    prefixed = embed([f"passage: {text}" for text in SHORT], "")
    assert prompted.data == prefixed.data
    assert prompted.usage == prefixed.usage


def test_a_long_text_is_cut_only_on_request(server, embedder):
    expected = embedder.embed(LONG, normalize=True)
    with pytest.raises(openai.BadRequestError, match="48 tokens"):
        server.openai.embeddings.create(model="vectors", input=LONG)
    cut = server.openai.embeddings.create(
        model="vectors", input=LONG, extra_body={"truncate": True}
    )
    assert np.array_equal(np.float32(cut.data[0].embedding), expected)
    assert cut.usage.prompt_tokens == 48

    with ollama.Client(server.url, trust_env=False) as client:
        with pytest.raises(ollama.ResponseError, match="48 tokens"):
            client.embed("vectors", LONG)
        (vector,) = client.embed("vectors:latest", LONG, truncate=True).embeddings
        assert np.array_equal(np.float32(vector), expected)
        assert client.show("vectors").capabilities == ["embedding"]

    legacy = {"model": "vectors", "prompt": LONG}
    assert "truncate" in server.http.post("/api/embeddings", json=legacy).json()["error"]
    answer = server.http.post("/api/embeddings", json=legacy | {"truncate": True}).json()
    assert np.array_equal(np.float32(answer["embedding"]), expected)

    assert rerank(server, documents=[LONG]).status_code == 400
    assert rerank(server, documents=[LONG], truncate=True).json()["usage"]["total_tokens"] == 48


def test_results_come_best_first(server):
    with Reranker(RERANKER) as reranker:
        logits = reranker.score("ferry", SHORT)
        tokens = sum(reranker.count_tokens("ferry", text) for text in SHORT)
    answer = rerank(server, model="scores").json()
    assert [result["index"] for result in answer["results"]] == np.argsort(-logits).tolist()
    assert answer["usage"]["total_tokens"] == tokens
    for result in answer["results"]:
        assert result["logit"] == logits[result["index"]]
        assert result["relevance_score"] == pytest.approx(1 / (1 + np.exp(-result["logit"])))

    documents = [{"text": text} for text in SHORT]
    (best,) = rerank(server, documents=documents, top_n=1, return_documents=True).json()["results"]
    assert best["document"] == documents[logits.argmax()]
    assert rerank(server, documents=[]).json()["results"] == []


@pytest.mark.parametrize(
    ("path", "fields", "status", "cause"),
    [
        ("rerank", {"model": "vectors", "query": "a", "documents": ["b"]}, 404, "scores"),
        ("rerank", {"query": "a", "documents": [{"image": "b"}]}, 400, "documents"),
        ("rerank", {"query": "a", "documents": ["b"], "top_n": -1}, 400, "top_n"),
        ("rerank", {"query": "a", "documents": [], "max_tokens_per_doc": 9}, 400, "max_tokens"),
        ("embeddings", {"model": "scores", "input": "a"}, 404, "vectors"),
        ("embeddings", {"input": "a", "pooling": "last"}, 400, "pooling"),
        ("embeddings", {"input": "a", "prompt_name": "title"}, 400, "title"),
        ("embeddings", {"input": "a", "prompt_name": "query", "prompt": "b"}, 400, "not both"),
        ("embeddings", {"input": "a", "dimensions": 33}, 400, "1 to 32"),
        ("completions", {"model": "vectors", "prompt": "a"}, 404, "this route"),
    ],
)
def test_refusals(server, path, fields, status, cause):
    answer = server.http.post(f"/v1/{path}", json=fields)
    assert answer.status_code == status
    assert cause in answer.json()["error"]["message"]
    assert str(REFERENCES) not in answer.text
