"""The app as a Space runs it, through its API and the requests that the page makes."""

import base64
import gzip
import hashlib
import io
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pyarrow
import pyarrow.parquet
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from itsdangerous import TimestampSigner
from playwright.sync_api import expect

from tests.page.app import running_app
from tests.page.visitor import HOST_TOKEN, cell_in, recipe_in, rows_in
from tests.support.tiny_models import make_tiny_tokenizer

CLIENT_SECRET = "made up for this test"
ROWS = "\n".join(["prompt,response", *(f"Question {n},private answer {n}" for n in range(30))]).encode()


@pytest.fixture(scope="module")
def space(hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("space")
    environment = hub.environment(folder / "hf") | {
        "HF_TOKEN": HOST_TOKEN,
        "TMPDIR": str(tmp_path_factory.mktemp("t")),
        "GRADIO_SERVER_NAME": "127.0.0.1",
        "SYSTEM": "spaces",
        "SPACE_ID": "host/lora-notebook",
        "OAUTH_CLIENT_ID": "test",
        "OAUTH_CLIENT_SECRET": CLIENT_SECRET,
        "OAUTH_SCOPES": "openid profile",
        "OPENID_PROVIDER_URL": hub.url,
    }
    with running_app(environment, folder / "log") as (address, _):
        yield address
    log = (folder / "log").read_text()  # Gradio's hot reload wants a package that only a real Space has.
    assert log.count("Traceback") == log.count("RuntimeError: `spaces` package"), log
    assert [request.path for request in hub.requests if request.token == HOST_TOKEN] == []
    assert hub.outside_requests == []
    assert list(folder.parent.glob("t0/lora-notebook-*")) == []


@pytest.fixture(scope="module")
def api(space):
    client = Client(space, verbose=False, token=False, analytics_enabled=False)
    yield client
    client.close()


def post(address, route, values=(), visitor="ann", headers=(), files=(), **more):
    headers = {"X-Visitor": visitor, **dict(headers)}
    values = dict(values)
    state = {"goal": "none", "method": values.get("method", "sft"), "values": values, "files": dict(files)}
    body = {"values": values} if route == "rewards" else {"state": state}
    body |= more
    return httpx.post(f"{address}page/{route}", json=body, headers=headers, timeout=200)


def send(address, name, content):
    headers = {"X-Visitor": "ann"}
    answer = httpx.post(
        f"{address}page/upload", params={"name": name}, content=content, headers=headers, timeout=99
    )
    return answer.json()


def upload(address, name, content):
    answer = send(address, name, content)
    return {"values": {"data.source": answer["name"]}, "files": {"data.source": answer}}


def errors_of(report):
    return {problem["key"]: problem["code"] for problem in report["problems"] if problem["level"] == "error"}


def test_the_api_builds_and_checks(api):
    assert "r=8" in cell_in(api.predict("lora: {r: 8}", api_name="/build"), "settings")
    report = api.predict("training: {max_seq_length: 512}", api_name="/check")
    assert report["memory"]["fits"] and report["data"]["rows"] == 60
    assert report["problems"][-1]["code"] == "renamed_option"
    with pytest.raises(AppError, match=r"lora\.r: '0' will not do"):
        api.predict("lora: {r: 0}", api_name="/build")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", "yaml_alias"),
        (f"a: &a {'x' * 9000}\nb: [{'*a, ' * 9000}]", "yaml_alias"),
        ("#" * 200_001, "recipe_too_long"),
        ("\n".join(f"key{n}: 1" for n in range(5000)), "too_many_keys"),
        ("model: {trust_remote_code: true}", "unknown_option"),
        ("lora: !!python/object/apply:os.getcwd []", "value_for_group"),
    ],
    ids=["aliases", "aliases of text", "long", "many keys", "remote code", "python tag"],
)
def test_hostile_yaml_is_refused(api, text, code):
    assert code in errors_of(api.predict(text, api_name="/check")).values()


def test_no_recipe_reads_a_path_or_fetches_an_address(api, space, hub, tmp_path):
    (tmp_path / "rows.csv").write_bytes(ROWS)
    make_tiny_tokenizer(tmp_path / "model", "qwen3")
    for key, place in [
        ("data.source", f"{tmp_path}/rows.csv"),
        ("data.source", f"../../../../..{tmp_path}/rows.csv"),
        ("data.source", "requirements.txt"),
        ("data.eval_source", f"{tmp_path}/rows.csv"),
        ("predict.source", f"{tmp_path}/rows.csv"),
        ("predict.source", "tests/page"),
        ("data.source", f"{hub.url}/elsewhere.csv"),
        ("model.id", f"{tmp_path}/model"),
        ("model.id", f"hf.co/../../../../..{tmp_path}/model"),
        ("model.id", f"{hub.url}/elsewhere"),
        ("model.revision", "main/../../elsewhere"),
    ]:
        assert list(errors_of(api.predict(json.dumps({key: place}), api_name="/check"))) == [key]
        assert post(space, "notebook", {key: place}).json()["errors"] == [key]
    assert not any("elsewhere" in request.path for request in hub.requests)
    private = {
        "data.read_in_notebook": True,
        "data.source": "/a.csv",
        "predict.source": f"{tmp_path}/rows.csv",
    }
    built = post(space, "notebook", private).text
    assert "PREDICT_FILE" in built and "PACKED_ROWS" not in built
    # A Hub id that is also a folder of the checkout.
    assert (
        "no public model" in post(space, "preview", {"model.id": "tests/page"}).json()["panels"]["problems"]
    )
    assert httpx.get(f"{space}gradio_api/file={hub.url}/elsewhere").status_code == 404
    assert httpx.post(f"{space}gradio_api/upload", files={"files": ROWS}).status_code == 404
    assert httpx.post(f"{space}gradio_api/call/check", json={"data": ["#" * 2_100_000]}).status_code == 413


def test_an_adapter_a_tokenizer_or_a_reward_model_is_never_read_from_the_hosts_disk(
    space, address, api, hub, tmp_path
):
    folder = tmp_path / "private"
    adapter = {"peft_type": "LORA", "task_type": "SEQ_CLS", "base_model_name_or_path": str(folder)}
    (tmp_path / "adapter_config.json").write_text(json.dumps(adapter))
    hub.add_model("stranger/judge", tmp_path)  # It names the folder as its model.
    rewarded = {"method": "grpo", "rewards.use": ["model"], "rewards.model_id": "ann/judge"}
    keys = ("model.adapter", "model.tokenizer", "rewards.model_id")
    forms = [*({key: str(folder)} for key in keys), {"rewards.model_id": "stranger/judge"}]

    def answers(app, visitor="ann"):
        return [post(app, "preview", rewarded | form, visitor).json()["panels"] for form in forms]

    hosted, local = answers(space), answers(address)
    make_tiny_tokenizer(folder, "llama3_2")
    (folder / "adapter_config.json").write_text('{"peft_type": "SECRET"}')
    config = {"model_type": "llama", "hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 640}
    (folder / "config.json").write_text(
        json.dumps(config | {"num_hidden_layers": 9, "num_attention_heads": 4})
    )
    assert answers(space, "a visitor with nothing cached") == hosted
    assert all(now != before for now, before in zip(answers(address)[:3], local[:3], strict=True))

    assert "SECRET" not in str(api.predict(json.dumps(forms[0]), api_name="/check"))
    for key in keys:
        assert post(space, "preview", rewarded | {key: f"{hub.url}/elsewhere"}).is_success
    assert not any("elsewhere" in request.path for request in hub.requests)


def test_a_reward_function_and_extra_arguments_are_never_run(space, tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    code = f"{touch}\ndef reward(completions, **columns):\n    return [{touch}]"
    values = {"method": "grpo", "rewards.use": ["custom"], "rewards.code": code}
    assert touch in "".join(
        "".join(cell["source"]) for cell in post(space, "notebook", values).json()["cells"]
    )
    assert "only in the notebook" in post(space, "rewards", values, text="7").json()["scores"]
    for extra in (f'data_seed: "{touch}"', f"data_seed: !!python/object/apply:os.mkdir [{tmp_path}/ran]"):
        assert post(space, "notebook", {"extra": extra}).json()["errors"] == ["extra"]
    assert list(tmp_path.iterdir()) == []


def test_an_endless_pattern_is_stopped_and_holds_up_nobody(space):
    values = {"method": "grpo", "rewards.use": ["regex"], "rewards.pattern": "(a+)+$"}
    with ThreadPoolExecutor() as threads:
        stuck = threads.submit(post, space, "rewards", values, text="a" * 60 + "!")
        assert post(space, "notebook", values).is_success
        assert stuck.result().json()["codes"] == ["timed_out"]
    assert "<td>1</td>" in post(space, "rewards", values, text="aa").json()["scores"]
    assert post(space, "rewards", values, text="a" * 20_001).json()["codes"] == ["answer_too_long"]


def test_on_loopback_only_the_machines_own_page_reads_its_files(address, tmp_path):
    (tmp_path / "rows.csv").write_bytes(ROWS)
    values = {"data.source": str(tmp_path / "rows.csv")}
    assert len(rows_in(post(address, "notebook", values).content)["train"]) == 30
    for headers in (
        {"X-Forwarded-For": "203.0.113.7"},
        {"Host": "example.org"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert post(address, "notebook", values, headers=headers).status_code == 422
    client = Client(address, verbose=False, token=False, analytics_enabled=False)
    assert "data.source" in errors_of(client.predict(json.dumps(values), api_name="/check"))
    client.close()
    app = next(
        p for p in psutil.Process().children() if str(httpx.URL(address).port) in str(p.net_connections())
    )
    assert {each.laddr.ip for each in app.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    assert httpx.get(address + "config").json()["analytics_enabled"] is False


def test_the_hosts_token_opens_nothing(space, hub, tmp_path):
    hub.add_model("host/private", make_tiny_tokenizer(tmp_path, "qwen3"), private=True)
    hub.add_dataset("host/rows", {"train": [{"text": "private answer"}]}, private=True)
    answer = post(space, "preview", {"model.id": "host/private", "data.source": "host/rows"}).text
    assert "no public model" in answer and "private answer" not in answer


def test_an_upload_is_its_owners_alone(space):
    ann = upload(space, "../rows.csv", ROWS)
    bob = upload(space, "../rows.csv", ROWS.replace(b"private", b"other"))
    assert "private answer" in post(space, "preview", **ann).text
    assert "private answer" not in post(space, "preview", visitor="bob", **bob).text
    own = ann["files"]["data.source"]
    for token in ("", "0" * 32, "../uploads/" + own["token"]):
        files = {"data.source": own | {"token": token}} if token else {}
        assert post(space, "notebook", ann["values"], files=files).json()["codes"] == ["missing_upload"]


def test_parquet_is_read_within_a_workers_limits(space):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"text": [f"Page {n}" for n in range(30)]}), file)
    assert rows_in(post(space, "notebook", **upload(space, "pages.parquet", file.getvalue())).content)[
        "train"
    ]


def test_a_strangers_template_is_stopped_and_holds_up_nobody(space, hub, tmp_path):
    loop = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    templates = {"endless": loop, "huge": "{{ 'a' * (messages | length * 3000000000) }}"}
    templates["escaping"] = "{{ messages.__class__.__mro__[1].__subclasses__() }}"
    config = {"model_type": "llama", "hidden_size": 64, "intermediate_size": 128, "vocab_size": 640}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 4}
    for name, template in templates.items():
        folder = make_tiny_tokenizer(tmp_path / name, "qwen3")
        (folder / "chat_template.jinja").write_text(template)
        (folder / "config.json").write_text(json.dumps(config))
        hub.add_model(f"stranger/{name}", folder)
    with ThreadPoolExecutor() as threads:
        stuck = threads.submit(post, space, "preview", {"model.id": "stranger/endless"}, "eve")
        assert post(space, "notebook").is_success and not stuck.done()
        for name in ("huge", "escaping"):
            assert post(space, "preview", {"model.id": f"stranger/{name}"}).json()["errors"] == [
                "model.chat_template"
            ]
        assert stuck.result().json()["codes"] == ["timed_out"]
    assert post(space, "notebook", {"model.id": "stranger/none"}, "eve").is_success


def test_a_hub_that_answers_429_stops_no_download(space, hub):
    hub.fail(429)
    try:
        values = {"model.id": "busy/model-1B", "data.source": "busy/rows"}
        assert "could not be asked" in post(space, "preview", values).json()["panels"]["problems"]
        assert recipe_in(post(space, "notebook", values).content)["model"]["id"] == "busy/model-1B"
        assert post(space, "search", text="busy").json() == []
    finally:
        hub.recover()


def test_a_reopened_notebook_gives_its_recipe_and_rows_and_none_of_its_code(space):
    notebook = post(space, "notebook", **upload(space, "rows.csv", ROWS)).json()
    for cell in notebook["cells"]:
        cell["id"] = "renamed"
        cell["source"].append("\nprint('smuggled')")

    def reopen(text):
        return post(space, "change", event={"kind": "file", **send(space, "mine.ipynb", text)})

    again = post(space, "notebook", state=reopen(json.dumps(notebook)).json()["state"])
    assert len(rows_in(again.content)["train"]) == 30 and "smuggled" not in again.text

    for rows in (b"not gzip", gzip.compress(b'{"train": 7}')):
        notebook["cells"] = [{"source": f'PACKED_ROWS = ("{base64.b64encode(rows).decode()}")'}]
        assert "damaged" in reopen(json.dumps(notebook)).text
    assert reopen('{"nbformat": 4}').json()["codes"] == ["foreign_notebook"]


def session_cookie(token):
    """As Gradio's sign-in sets it."""
    profile = dict.fromkeys(("name", "preferred_username", "profile", "picture"), "ann")
    signed_in = {"access_token": token, "expires_at": time.time() + 999, "scope": "", "userinfo": profile}
    signer = TimestampSigner(hashlib.sha256(f"{CLIENT_SECRET}-v4".encode()).hexdigest())
    return signer.sign(base64.b64encode(json.dumps({"oauth_info": signed_in}).encode())).decode()


@pytest.mark.browser
def test_a_signed_in_visitor_saves_to_their_own_account(space, address, hub, visit):
    hub.add_user("ann", "hf_ann")
    visitor = visit(space)
    page = visitor.page
    visitor.click("Save to my Hub account")
    assert "Anyone can read" in visitor.text("dialog")
    visitor.click("Make it public")
    expect(page.locator("#dialog")).to_contain_text("Sign in with Hugging Face first", timeout=30_000)
    page.context.add_cookies([{"name": "session", "value": session_cookie("hf_ann"), "url": space}])
    visitor.click("Make it public")
    link = page.get_by_role("link", name="Open in Colab").get_attribute("href")
    assert link == f"{hub.url}/ann/my-finetune-notebook/colab"
    visitor.click("Close")
    assert hub.files("ann/my-finetune-notebook")["notebook.ipynb"] == visitor.download()
    assert not hub.repo("ann/my-finetune-notebook").private

    visitor.drop(visitor.box("data.source"), "patients.csv", ROWS.decode())
    visitor.click("Save to my Hub account")
    page.locator("#dialog input").fill("with-rows")
    with page.expect_download() as download:
        visitor.click("Make it public")
    [(name, notebook)] = [each for each in hub.files("ann/with-rows").items() if each[0] != ".gitattributes"]
    rows = gzip.decompress(download.value.path().read_bytes())
    assert name == "notebook.ipynb" and b"PACKED_ROWS" not in notebook and b"patients" not in notebook
    assert b"private answer 29" in rows and hashlib.sha256(rows).hexdigest().encode() in notebook
    assert "Save to my Hub" not in httpx.get(address + "config").text


def test_saving_to_the_hub_names_each_refusal(space, hub):
    hub.add_user("bob", "hf_bob")
    hub.add_user("reader", "hf_reader", write=False)

    def save(token, name):
        return post(
            space, "publish", headers={"Cookie": f"session={session_cookie(token)}"}, text=name
        ).json()

    assert "Open in Kaggle" in save("hf_bob", "first")["links"]
    assert save("hf_bob", "first")["codes"] == ["repository_exists"]
    assert save("hf_bob", "ann/first")["codes"] == ["invalid_repository_name"]
    assert save("hf_reader", "first")["codes"] == ["sign_in_read_only"]
    assert save("hf_revoked", "first")["codes"] == ["sign_in_expired"]


def test_an_upload_is_parsed_once(space, tmp_path_factory):
    form = upload(space, "once.csv", ROWS)
    assert post(space, "preview", **form).is_success
    (stored,) = tmp_path_factory.getbasetemp().glob("t0/lora-notebook-*/uploads/*/once.csv")
    status = stored.stat()
    stored.write_bytes(ROWS.replace(b"private", b"altered"))  # A second parse would find this.
    os.utime(stored, ns=(status.st_atime_ns, status.st_mtime_ns))
    form["values"] |= {"data.prompt_column": "response", "data.response_column": "prompt", "lora.r": "4"}
    first = rows_in(post(space, "notebook", **form).content)["train"][0]
    assert first["messages"][0]["content"] == "private answer 0"


def test_a_slow_download_holds_up_only_those_who_need_it_and_is_done_without(space, hub, tmp_path):
    model = {"model.id": "Qwen/Qwen3-0.6B"}
    hub.add_model(model["model.id"], make_tiny_tokenizer(tmp_path, "qwen3"))
    hub.delay(25, "Qwen3-0.6B.*chat_template", methods=("GET",), trickle=True)
    try:
        with ThreadPoolExecutor(60) as threads:
            slow = [threads.submit(post, space, "preview", model | {"data.seed": str(n)}) for n in range(60)]
            while not any("0.6B" in each.path and "chat_template" in each.path for each in hub.requests):
                time.sleep(0.1)
            assert post(space, "notebook").is_success and not any(each.done() for each in slow)
    finally:
        hub.recover()
    problems = slow[0].result().json()["panels"]["problems"]
    assert "tokenizer could not be fetched" in problems and 'class="error"' not in problems
