import io
import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import schemathesis
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as rle

from textsod.server.app import create_app


@pytest.fixture(scope="module")
def client(pipeline):
    with TestClient(create_app(pipeline, upload_mb=1, keep=2)) as client:
        yield client


@pytest.fixture(scope="module")
def photo(examples):
    return {"photo": ("coffee.jpg", (examples / "coffee.jpg").read_bytes())}


def pixels(response):
    assert (response.status_code, response.headers["content-type"]) == (200, "image/png")
    return np.asarray(Image.open(io.BytesIO(response.content)))


def test_a_photo_and_text_give_what_python_does(client, photo, coffee_scene):
    expected = coffee_scene.segment("cup", box=(150, 0, 450, 330), points=[(290, 140, True)])
    form = {"text": "cup", "box": "150,0,450,330", "points": "[[290, 140, true]]"}
    assert np.array_equal(
        pixels(client.post("/segment", files=photo, data=form)), expected.cutout()
    )
    record = client.post("/segment", files=photo, data=form | {"output": "json"}).json()
    assert np.array_equal(rle.decode(record["segmentation"]), expected.mask > 0.5)


def test_not_found_is_an_empty_picture_and_a_label_stays_text_in_its_header(client, photo):
    response = client.post("/segment", files=photo, data={"text": "giraffe", "output": "mask"})
    assert response.headers["x-found"] == "false" and not pixels(response).any()
    assert client.post("/segment", files=photo, data={"text": "杯子"}).headers["x-label"].isascii()


def test_an_upload_answers_many_prompts_until_it_is_dropped(client, photo, coffee_scene):
    first, second, third = (client.post("/photos", files=photo).json()["id"] for _ in range(3))

    def ask(key, text="cup"):
        return client.post(f"/photos/{key}/segment", data={"text": text})

    texts = ["cup", "spoon"] * 3
    for text, response in zip(
        texts, ThreadPoolExecutor(6).map(ask, [third] * 6, texts), strict=True
    ):
        assert np.array_equal(pixels(response), coffee_scene.segment(text).cutout())
    assert client.delete(f"/photos/{second}").status_code == 204
    assert ask(first).status_code == ask(second).status_code == 404


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"threshold": "nan"}, "threshold"),
        ({"box": "1,2,3"}, "four numbers"),
        ({"points": "[[1e999, 2, 1]]"}, "points"),
        ({"points": "[" * 5000}, "points"),
        ({"text": "cup " * 100}, "tokens"),
        ({"txet": "cup"}, "txet"),
        ({"candidate": "40"}, "no candidate"),
        ({"background": "examples/chelsea.jpg"}, "colour"),
    ],
)
def test_a_bad_field_is_told_why(client, photo, form, cause):
    response = client.post("/segment", files=photo, data=form)
    assert response.status_code == 422 and cause in response.json()["detail"]


def test_a_photo_is_an_upload_and_never_a_path(client, examples):
    assert client.post("/segment", data={"photo": str(examples / "coffee.jpg")}).status_code == 422
    response = client.post("/segment", files={"photo": ("notes.jpg", b"hello")})
    assert response.status_code == 422 and "notes.jpg" in response.json()["detail"]


def test_a_large_upload_is_refused_whether_or_not_its_length_is_given(client):
    assert client.post("/photos", files={"photo": ("a", bytes(2_000_000))}).status_code == 413
    head = b'--x\r\nContent-Disposition: form-data; name="photo"; filename="a"\r\n\r\n'
    headers = {"content-type": "multipart/form-data; boundary=x"}
    chunks = iter([head, bytes(2_000_000)])
    assert client.post("/photos", content=chunks, headers=headers).status_code == 413


def test_a_full_queue_answers_503_and_is_still_healthy(pipeline, photo, monkeypatch):
    started, go, encode = threading.Event(), threading.Event(), pipeline.encode
    monkeypatch.setattr(pipeline, "encode", lambda p: (started.set(), go.wait(60), encode(p))[2])
    with TestClient(create_app(pipeline, queue=1)) as client:
        first = ThreadPoolExecutor().submit(client.post, "/photos", files=photo)
        assert started.wait(60)
        assert client.post("/photos", files=photo).status_code == 503
        assert client.get("/health").status_code == 200
        go.set()
        assert first.result().status_code == client.post("/photos", files=photo).status_code == 201


def test_schemathesis_finds_no_server_error(client):
    api = schemathesis.openapi.from_asgi("/openapi.json", client.app)

    @given(st.one_of(*(api.as_strategy(mode) for mode in schemathesis.GenerationMode)))
    @settings(suppress_health_check=list(HealthCheck), max_examples=60)
    def check(case):
        assert case.call().status_code < 500

    check()


def test_the_commands_in_the_docs_work(listening, examples, tmp_path):
    text = (examples.parent / "docs/interfaces.md").read_text(encoding="utf-8")
    (script,) = re.findall("```sh\n(curl.*?)```", text, re.DOTALL)
    (tmp_path / "photo.jpg").write_bytes((examples / "coffee.jpg").read_bytes())
    with listening("serve") as (address, _):
        script = script.replace("http://127.0.0.1:8000", address)
        subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, check=True)
    assert Image.open(tmp_path / "cup.png").getpixel((290, 140))[3] == 255
    assert json.loads((tmp_path / "spoon.json").read_text())["label"] == "spoon"
