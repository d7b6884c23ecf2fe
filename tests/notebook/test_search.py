"""Embedding models for search, executed on tiny models."""

import csv
import json
import os
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import pytest

from notebook_builder import build
from notebook_builder.cli import main
from tests.support.documents import SCRIPTED_WRITER
from tests.support.home import follow_readme
from tests.support.kernel import CellError
from tests.support.samples import write_rows
from tests.support.search import catalogue, make_tiny_embedder

pytestmark = pytest.mark.model

QUERIES = ["red box", "the very dear blue ball"]
PLAIN_VECTORS = f"""
from sentence_transformers import SentenceTransformer
with answer.embedding() as ours:
    wanted = ours.encode_query({QUERIES}, normalize_embeddings=True)
plain = [SentenceTransformer(f"out/{{name}}") for name in ("adapter", "merged")]
gaps = [float(abs(each.encode_query({QUERIES}, normalize_embeddings=True) - wanted).max()) for each in plain]
"""
POOLING_OF_MERGED = """
merged = task.merge(load_base_model(), run.adapter, folder / "merged")
task.prepare_merged(merged_model := AutoModel.from_pretrained(merged))
both = task.embedder(merged_model), __import__("sentence_transformers").SentenceTransformer(str(merged))
poolings = [each[1].pooling_mode for each in both]
"""
STOP_AT_STEP_3 = """
from lora_kit.train import callbacks as ours
def lost(self, args, state, control, **_):
    assert state.global_step < 3, "lost"
ours.StopOnBrokenLoss.on_step_begin = lost
"""


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return make_tiny_embedder(tmp_path_factory.mktemp("models") / "e5-small-tiny")


@pytest.fixture
def search(short_run, embedder, tmp_path):
    def make(changes=(), rows=None):
        usual = {"method": "embed", "model.id": embedder} | dict(changes)
        return build(short_run(usual, rows=rows or catalogue())).save(tmp_path / "notebook.ipynb")[0]

    return make


def test_it_learns_to_search_and_does_so_elsewhere(
    search, kernel, report, hub, hub_environment, tmp_path, capsys
):
    long = {"passage": "it is the a " * 40 + "zq"}
    changes = {
        "training.max_steps": -1,
        "training.num_train_epochs": 8,
        "predict.source": write_rows(tmp_path / "new.jsonl", [{"query": each} for each in [*QUERIES, " "]]),
        "documents.more_passages": write_rows(tmp_path / "more.jsonl", [long, {"passage": "and and"}]),
        "output.push_to_hub": True,
        "output.hub_model_id": "ada/search",
        "output.zip_adapter": True,
    }
    kernel.execute("import os; os.environ['HF_TOKEN'] = 'hf_ada'")
    kernel.run_all(search(changes))
    kernel.execute("del os.environ['HF_TOKEN']")
    found = report()
    assert found["after"]["ndcg_at_10"] > found["before"]["ndcg_at_10"] + 0.2 and found["tokens_per_second"]
    assert found["passages"] == 38 and {"ndcg_at_10", "recall_at_1", "recall_at_5"} <= {
        *found["baselines"]["bm25"]
    }
    assert kernel.value("[answer.embedder.prompts['query'], answer.embedder[1].pooling_mode]") == [
        "query: ",
        "max",
    ]
    assert kernel.value("len(answer.index.vectors)") > 38  # The long passage is in pieces.
    kernel.execute(PLAIN_VECTORS)
    assert max(kernel.value("gaps")) < 1e-4

    rows = list(csv.DictReader((tmp_path / "out/answers.csv").read_text("utf-8-sig").splitlines()))
    best = kernel.value(f"[hit.text for hit in answer.search({QUERIES[0]!r}, 3)]")
    assert [rows[0][name] for name in ("answer", "answer_2", "answer_3")] == best
    assert not rows[2]["answer_2"] and rows[2]["note"]

    assert {"modules.json", "1_Pooling/config.json", "search_config.json"} <= {*hub.files("ada/search")}
    shared = [*hub.files("ada/search"), *zipfile.ZipFile(tmp_path / "out/adapter.zip").namelist()]
    assert "index.safetensors" not in shared
    asked = f"[answer.search(each) for each in {QUERIES}]"
    grown = "[answer.add('new.md'), answer.save_index('.'), kit.load('.').index.passages[-1]][-1]"
    with ProcessPoolExecutor(1, get_context("spawn"), set_environment, [hub_environment]) as home:
        files = {"new.md": b"# Hats\n\nA red hat."}
        task = home.submit(follow_readme, tmp_path / "out/results.zip", f"{asked}, {grown}", files)
        hits, added = task.result()
    assert [hit[0] for hit in hits[0]] == [hit[0] for hit in kernel.value(asked)[0]]
    assert added == ["# Hats\n\nA red hat.", "new.md", "Hats"]
    assert kernel.value("len(kit.load('out/results.zip').index.passages)") == 38
    with pytest.raises(CellError, match="no passages to search"):
        kernel.execute("kit.load('out/adapter.zip')('red')")
    assert main(["demo", str(tmp_path / "out"), "--space", str(tmp_path / "space")]) == 1
    assert "would publish" in capsys.readouterr().err and not (tmp_path / "space").exists()


def set_environment(environment):
    os.environ.update(environment)


def test_training_that_harms_the_search_is_undone(search, kernel, report, adapter):
    """The held-out queries hold their passages' words, and the training rows teach other passages for them."""
    texts = list(dict.fromkeys(row["query"] for row in catalogue()))[::4]
    rows = [
        {"query": f"{opening} {text}", "passage": texts[at - 17]}
        for at, text in enumerate(texts)
        for opening in "abcd"
    ]
    held_out = write_rows(
        kernel.folder / "eval.jsonl", [{"query": f"e {text}", "passage": text} for text in texts]
    )
    changes = {
        "model.id": make_tiny_embedder(kernel.folder / "plain"),  # No prefix hides those words from it.
        "data.eval_source": held_out,
        "training.max_steps": 30,
        "optimizer.learning_rate": 0.01,
    }
    kernel.load(search(changes, rows))
    scores = []
    for _ in range(2):  # The second time, the run is finished already.
        shown = kernel.run_all(until="evaluate")
        scores.append((found := report())["after"])
        assert kernel.value("bool(task.finished) and after is task.finished.outcome") == (len(scores) == 1)
        assert found["verdict"]["cause"] == "undone"
        assert found["after"]["ndcg_at_10"] >= found["before"]["ndcg_at_10"]  # BM25 may be mixed in.
    assert not any(weight.any() for name, weight in adapter().items() if "lora_B" in name)
    assert "their scores are kept" in shown and scores[1] == pytest.approx(scores[0])
    assert kernel.value("task.last_pass_data(model, task.eval_data, [])[0]") == []


def test_a_dense_layer_and_trained_biases_work_in_16_bits(search, kernel, embedder, report, tmp_path):
    dense = f"""
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense
SentenceTransformer(modules=[*SentenceTransformer({embedder!r}), Dense(64, 16)]).save({str(tmp_path / "dense")!r})
"""
    kernel.execute(dense)
    half = {"hardware.gpu": "L4", "training.mixed_precision": "bf16", "lora.bias": "all"}
    kernel.load(search({"model.id": str(tmp_path / "dense"), **half}))
    kernel.edit("train", 'if device == "cuda" and', "if")  # The trial of the worst batch.
    kernel.run_all(until="evaluate")
    assert report()["finished"] and kernel.value("embedder[-1].out_features") == 16


def test_a_decoder_in_4_bits_resumes_to_the_same_weights(search, kernel, tiny, adapter, report):
    changes = {"model.id": tiny("qwen3"), "quantization.mode": "4bit", "training.save_steps": 2}
    rows = [row | {"negative": ["and it", "is it"]} for row in catalogue()]
    kernel.load(search(changes | {"output.output_dir": "whole"}, rows))
    kernel.run_all(until="train")
    kernel.execute("kit.fit_in_memory(trainer, task.worst_batch)")  # Only a GPU's notebook calls it.
    kernel.load(search(changes, rows))
    kernel.cells["data"] += STOP_AT_STEP_3
    with pytest.raises(CellError, match="lost"):
        kernel.run_all()
    kernel.edit("data", STOP_AT_STEP_3, "")
    kernel.run_all()
    assert report()["resumed_from_step"] == 2
    assert all((weight - adapter("whole")[name]).abs().max() < 1e-5 for name, weight in adapter().items())
    named = kernel.value("[task.passages[at].text for at in task.negatives[task.train_data[0].query]]")
    assert sorted(named) == ["and it", "is it"]
    kernel.execute(POOLING_OF_MERGED)
    assert kernel.value("poolings") == ["lasttoken"] * 2


def test_an_embedding_that_overflows_stops_the_search():
    import torch

    from lora_kit.search.embedders import embed_texts

    embedder = SimpleNamespace(encode=lambda *_, **__: torch.tensor([[1.0, torch.inf]]))
    with pytest.raises(RuntimeError, match="not finite"):
        embed_texts(embedder, ["red"], "document")


def test_queries_are_written_for_documents(search, kernel, tiny, report, tmp_path):
    kernel.load(search({"data.source": "sample-manual.md", "documents.writer": tiny("smollm2")}))
    kernel.cells["data"] += SCRIPTED_WRITER
    assert "sample-manual.md, Skerrow Station handbook > " in kernel.run_all()
    assert report()["passages"] == 8 and report()["baselines"]["bm25"]["recall_at_5"] > 0.8
    assert "model-written" in (tmp_path / "out/README.md").read_text()
    assert json.loads((tmp_path / "out/adapter/search_config.json").read_text()).keys() == {
        "prefixes",
        "bm25_weight",
        "undone",
    }
