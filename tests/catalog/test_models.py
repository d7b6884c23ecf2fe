import json
import subprocess
import sys
import time

import pytest
from cachetools import cached

from notebook_builder.catalog import hub_models, models
from notebook_builder.catalog.hub_models import hub_file
from notebook_builder.catalog.models import catalog_configs, look_up_model
from tests.support.hub import StandInHub

QWEN = "Qwen/Qwen3-0.6B"
CONFIG = catalog_configs()[QWEN]
WEIGHTS = {"model.safetensors": "w" * 1000}
CARD = {"README.md": "---\nlicense: mit\nbase_model:\n- maker/original\n---\n"}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def quantized(**settings):
    return {"config.json": CONFIG | {"quantization_config": settings}} | WEIGHTS


def only_problem(model):
    (problem,) = model.problems
    return problem


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with StandInHub() as hub:
        hub.connect(monkeypatch, tmp_path / "cache")
        hub.put = lambda name, files, **how: hub.add_model(
            name, write(tmp_path / "repos" / name, files), **how
        )
        yield hub
        assert not hub.outside_requests


def test_a_catalog_model_needs_no_hub_client():
    code = (
        "import sys; from notebook_builder.catalog.models import look_up_model;"
        f"assert look_up_model({QWEN!r}).known;"
        "assert not {'huggingface_hub', 'torch', 'transformers'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    "typed",
    [
        f" {QWEN.lower()} ",
        f"https://huggingface.co/{QWEN}",
        f"hf.co/{QWEN}/tree/main",
        f"huggingface.co/{QWEN}?x=1",
    ],
)
def test_pasted_forms_of_an_id(typed):
    assert look_up_model(typed) is look_up_model(QWEN)


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "/no/such/folder",
        "./gone",
        "a b",
        "a/b/c",
        "x" * 5000,
        "a\0b",
        "~nobody-here/x",
        "org/model.gguf",
        "a/../b",
    ],
)
def test_what_is_no_id_and_no_folder_is_an_error_without_a_request(hub, typed):
    problem = only_problem(look_up_model(typed))
    assert (problem.level, problem.key, hub.requests) == ("error", "model.id", [])
    assert problem.code == "not_a_hub_id"


def test_a_data_set_address_is_not_a_model(hub):
    assert only_problem(look_up_model("https://huggingface.co/datasets/org/rows")).code == "not_a_model_page"


def test_a_folder_is_read_again_when_it_changes(tmp_path, monkeypatch):
    folder = write(tmp_path / "mine", {"config.json": CONFIG} | WEIGHTS)
    monkeypatch.chdir(tmp_path)
    model = look_up_model("mine")
    assert (model.id, model.is_folder, model.download_gib, model.problems) == (str(folder), True, 0, ())
    assert model.total_parameters == look_up_model(QWEN).total_parameters
    assert hub_file("mine", "main", "config.json").read_text() == json.dumps(CONFIG)
    assert hub_file("mine", "main", "tokenizer.json") is None
    write(folder, {"config.json": CONFIG | {"num_hidden_layers": 2}})
    assert len(look_up_model("mine").architecture.layers) == 2


def test_no_folder_is_read_while_that_is_switched_off(tmp_path):
    folder = str(write(tmp_path / "mine", {"config.json": CONFIG} | WEIGHTS))
    with hub_models.reading_folders(False):
        assert only_problem(look_up_model(folder)).code == "not_a_hub_id"
    assert look_up_model(folder).is_folder


@pytest.mark.parametrize(
    ("files", "code", "instead"),
    [
        ({"notes.txt": ""}, "no_config", None),
        ({"config.json": "{not json"}, "bad_config", None),
        ({"config.json": {"hidden_size": 8}}, "no_model_type", None),
        (
            {"config.json": {"model_type": "bart", "is_encoder_decoder": True}},
            "unsupported_encoder_decoder",
            "google/flan-t5-base",
        ),
        (
            {"config.json": {"model_type": "t5", "architectures": ["T5EncoderModel"]}},
            "t5_encoder_only",
            None,
        ),
        ({"config.json": {"model_type": "own", "auto_map": {"AutoModel": "x.Y"}}}, "remote_code", None),
        ({"config.json": {"model_type": "llava_next"}}, "unsupported_model_type", None),
        ({"q4.gguf": "", "config.json": CONFIG} | CARD, "inference_format", "maker/original"),
        ({"adapter_config.json": {"base_model_name_or_path": QWEN}}, "model_is_an_adapter", QWEN),
        (quantized(quant_method="gptq") | CARD, "inference_format", "maker/original"),
        (quantized(quant_method="awq") | CARD, "inference_format", "maker/original"),
        (quantized(quant_method="fp8"), "inference_format", None),
        ({"config.json": CONFIG | {"quantization": {"group_size": 64, "bits": 4}}}, "inference_format", None),
    ],
)
def test_what_cannot_be_trained_is_explained(hub, tmp_path, files, code, instead):
    write(tmp_path / "folder", files)
    assert only_problem(look_up_model(str(tmp_path / "folder"))).code == code
    if files.get("config.json") != "{not json":  # the stand-in Hub cannot list that one
        hub.put("org/model", files)
        problem = only_problem(look_up_model("org/model"))
        assert problem.level == "error"
        assert problem.code == code
        assert [fix.changes["model.id"] for fix in problem.fixes] == ([instead] if instead else [])


@pytest.mark.parametrize(
    "changes",
    [
        {"hidden_size": None},
        {"hidden_size": "wide"},
        {"num_hidden_layers": 10**9},
        {"num_attention_heads": -1},
        {"layer_types": []},
        {"layer_types": 7},
        {"text_config": "x"},
        {"vocab_size": float("inf")},
        {"intermediate_size": [1, 2]},
        {"num_local_experts": 4, "num_experts_per_tok": "two"},
        {"quantization_config": "yes"},
    ],
)
def test_an_odd_config_never_raises(tmp_path, changes):
    model = look_up_model(str(write(tmp_path, {"config.json": CONFIG | changes} | WEIGHTS)))
    assert model.total_parameters > 0
    assert model.known or only_problem(model).code == "no_dimensions"


def test_a_hub_model_is_read_once_and_without_the_hosts_token(hub, monkeypatch):
    hub.add_user("host", "hf_secret")
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    hub.put("org/tuned", {"config.json": CONFIG, "consolidated.safetensors": "again"} | WEIGHTS | CARD)
    model = look_up_model("org/tuned")
    assert (model.known, model.modelled, model.licence, model.problems) == (True, True, "mit", ())
    assert (model.download_gib, model.base_model) == (1000 / 2**30, None)
    asked = len(hub.requests)
    assert look_up_model("org/tuned") is model
    assert len(hub.requests) == asked
    assert not any(request.token for request in hub.requests)


def test_revisions(hub):
    hub.put("org/tuned", {"config.json": CONFIG} | WEIGHTS)
    hub.put("org/tuned", {"config.json": CONFIG | {"num_hidden_layers": 3}}, revision="small")
    assert len(look_up_model("org/tuned", "small").architecture.layers) == 3
    assert only_problem(look_up_model("org/tuned", "nope")).key == "model.revision"


def test_a_missing_id_without_an_owner_cannot_be_private(hub):
    hub.fail(401)
    assert only_problem(look_up_model("my-folder")).level == "error"


def test_a_hub_that_serves_files_but_no_api(hub):
    hub.put("org/tuned", {"config.json": CONFIG} | WEIGHTS)
    hub.put("org/adapter", {"adapter_config.json": {"base_model_name_or_path": QWEN}})
    hub.fail(404, "^/api/")
    model = look_up_model("org/tuned")
    assert (model.known, model.problems, model.download_gib) == (True, (), pytest.approx(1.11, abs=0.01))
    assert only_problem(look_up_model("org/adapter")).code == "model_is_an_adapter"


@pytest.mark.parametrize(
    ("name", "card", "base"),
    [
        ("org/thing-bnb-4bit", CARD, "maker/original"),
        ("org/qwen3-0.6b-unsloth-bnb-4bit", {}, QWEN),
        ("org/x", {}, None),
    ],
)
def test_a_bitsandbytes_model_trains_and_knows_its_base(hub, name, card, base):
    hub.put(name, quantized(quant_method="bitsandbytes", load_in_4bit=True) | card)
    model = look_up_model(name)
    assert (model.prequantized, model.base_model, model.problems) == ("4bit", base, ())
    assert model.total_parameters == look_up_model(QWEN).total_parameters


def test_a_gated_model_is_guessed_from_what_is_public(hub):
    hub.put("org/thing-27b", {"config.json": CONFIG | {"model_type": "gemma3"}} | WEIGHTS, gated=True)
    model = look_up_model("org/thing-27b")
    assert (model.known, model.gated, model.fp16_overflow, model.total_parameters) == (
        False,
        True,
        True,
        27e9,
    )
    assert only_problem(model).level == "notice"


def test_a_private_or_misspelt_model_stays_usable_and_offers_the_likely_one(hub):
    problem = only_problem(look_up_model("Qwen/Qwen3-08B"))
    assert (problem.level, problem.fixes[0].changes["model.id"]) == ("warning", "Qwen/Qwen3-8B")
    problem = only_problem(look_up_model("Qwen3-8B"))
    assert problem.fixes[0].changes["model.id"] == "Qwen/Qwen3-8B"


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Llama-3.3-70B-Instruct", 70e9),
        ("Mixtral-8x7B", 56e9),
        ("Qwen3-30B-A3B", 30e9),
        ("lm-360M", 360e6),
        ("m", 8e9),
    ],
)
def test_offline_makes_no_request_and_guesses_from_the_name(hub, monkeypatch, name, parameters):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    model = look_up_model(f"org/{name}")
    assert (model.known, model.total_parameters, hub.requests) == (False, parameters, [])
    assert only_problem(model).code == "hub_unreachable"


def test_a_failure_is_remembered_briefly(hub):
    hub.put("org/tuned", {"config.json": CONFIG} | WEIGHTS)
    hub.fail(503)
    assert not look_up_model("org/tuned").known
    hub.recover()
    assert not look_up_model("org/tuned").known
    later = time.monotonic() + hub_models.RETRY_SECONDS + 1
    for remembered in (models._ask_hub, hub_models._download):
        remembered.cache.expire(later)
    assert look_up_model("org/tuned").known


def test_hub_file(hub, monkeypatch):
    hub.put("org/tuned", {"tokenizer.json": "small", "big.json": "x" * 101})
    monkeypatch.setattr(hub_models, "MAX_FILE_BYTES", 100)
    assert hub_file("org/tuned", "main", "tokenizer.json").read_text() == "small"
    assert hub_file("org/tuned", "main", "big.json") is None
    assert hub_file("org/tuned", "main", "missing.json") is None
    assert hub_file("not an id", "main", "tokenizer.json") is None
    assert [request.path.split("/")[-1] for request in hub.requests if request.method == "GET"] == [
        "tokenizer.json"
    ]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    asked = len(hub.requests)
    assert hub_file("org/tuned", "main", "tokenizer.json").read_text() == "small"
    assert len(hub.requests) == asked


def test_a_file_that_was_deleted_from_the_disk_is_fetched_again(hub):
    hub.put("org/tuned", {"tokenizer.json": "small"})
    hub_file("org/tuned", "main", "tokenizer.json").unlink()
    assert hub_file("org/tuned", "main", "tokenizer.json").read_text() == "small"


def test_answers_are_bounded():
    asked = []
    ask = cached(hub_models.answer_cache(lambda answer: True, limit=2))(
        lambda question: asked.append(question)
    )
    for question in "abca":
        ask(question)
    assert asked == list("abca")
