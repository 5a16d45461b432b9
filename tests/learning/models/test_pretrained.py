"""Pretrained models: two from the Hugging Face Hub, and tiny ones in folders."""

import json

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
from PIL import Image
from pydantic import ValidationError

import rescind
from rescind_core.errors import InputError
from rescind_learning.bundle.onnx_export import to_onnx
from rescind_learning.job.pretrained import fetch_pretrained, read_pretrained
from rescind_learning.models.factory import build_network, make_initial_weights
from rescind_learning.models.frozen_front import copy_of
from rescind_learning.models.layout import ModelFiles
from rescind_learning.models.pretrained.libraries import library
from rescind_learning.models.pretrained.tokeniser import Tokeniser
from rescind_learning.spec.backbone import TextBackbone
from rescind_learning.spec.model_spec import Model
from rescind_learning.training.trial import made_up_inputs
from rescind_learning.training.validation import splits_by_example
from tests.support.models import from_the_hub, tiny_bert, write_bundle
from tests.support.training import encoder_of, spec_of

LABEL = {"column": "y", "classes": ["a", "b"]}
TEXT, IMAGE = {"text": {"column": "text"}}, {"image": {"shape": [3, 40, 60]}}


def job(name, data, **model):
    return spec_of(LABEL, {}, {"kind": "pretrained", "name": str(name), **model}, data=data)


def network_of(spec, published):
    start = make_initial_weights(spec.model, spec.data, None, published)
    return build_network(spec.model, spec.data, files=ModelFiles(start=start))


def tiny_resnet(folder):
    timm = library("timm", "vision")
    model = timm.create_model("test_resnet")
    settings = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.2] * 3}
    folder.mkdir()
    (folder / "config.json").write_text(
        json.dumps({"architecture": "test_resnet", "pretrained_cfg": settings})
    )
    safetensors.torch.save_model(model, folder / "model.safetensors")
    return folder


def test_the_coordinator_fetches_the_same_model_unless_it_is_too_large(monkeypatch):
    spec = job("sentence-transformers/all-MiniLM-L6-v2", TEXT)
    pinned, _ = from_the_hub(spec)
    assert fetch_pretrained(spec)[0] == pinned
    monkeypatch.setattr("rescind_learning.job.pretrained._LARGEST_DOWNLOAD", 1 << 20)
    with pytest.raises(InputError, match="it is larger than"):
        fetch_pretrained(spec)


def test_minilm_gives_the_features_that_transformers_does():
    spec, published = from_the_hub(job(name := "sentence-transformers/all-MiniLM-L6-v2", TEXT))
    texts = ["Where is my card?", "Überweisung: 5 € " * 80, "", "fee"]
    network, inputs = network_of(spec, published), encoder_of(spec.data, {"text": texts}).inputs()
    transformers = library("transformers", "text")
    tokens = transformers.AutoTokenizer.from_pretrained(name)(
        texts, padding=True, truncation=True, max_length=128, return_tensors="pt"
    )
    present = tokens["attention_mask"][:, :, None]
    theirs = (transformers.AutoModel.from_pretrained(name)(**tokens)[0] * present).sum(
        1
    ) / present.sum(1)
    ours = network.inputs_of("scaling", network.current(), inputs)
    assert ours == pytest.approx(theirs.detach().numpy(), abs=1e-4)
    assert (network.trained, len(spec.model.model_dump_json()) < 1000) == (2 * 385, True)


def test_resnet18_gives_the_features_that_timm_does():
    spec, published = from_the_hub(job(name := "timm/resnet18.a1_in1k", IMAGE))
    pixels = np.random.default_rng(0).integers(60, 200, (40, 60, 3), np.uint8)
    network, timm = network_of(spec, published), library("timm", "vision")
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    theirs = model(prepare(Image.fromarray(pixels))[None]).detach().numpy()
    inputs = pixels.transpose(2, 0, 1)[None] / np.float32(255)
    ours = network.inputs_of("scaling", network.current(), inputs)
    assert np.linalg.norm(ours - theirs) < 0.05 * np.linalg.norm(theirs)  # Pillow rounds to bytes.


@pytest.mark.parametrize(("make", "data"), [(tiny_bert, TEXT), (tiny_resnet, IMAGE)])
def test_lora_starts_as_the_frozen_model_is_clipped_by_example_and_exports(tmp_path, make, data):
    folder = make(tmp_path / "published")
    frozen, published = read_pretrained(job(folder, data), tmp_path)
    spec, _ = read_pretrained(job(folder, data, lora=2), tmp_path)
    plain, adapted = network_of(frozen, published), network_of(spec, published)
    inputs = made_up_inputs(spec.data, 5).numpy()
    ours, theirs = (one.inputs_of("scaling", one.current(), inputs) for one in (adapted, plain))
    assert ours == pytest.approx(theirs, abs=1e-5)
    assert adapted.trained > plain.trained and splits_by_example(copy_of(adapted), spec.data)

    weights = adapted.current()
    weights[: adapted.trained] += np.random.default_rng(0).normal(size=adapted.trained)
    model = rescind.load(write_bundle(tmp_path / "model", spec, weights, pretrained=published))
    rows = {"text": ["a b", "b", "b a c a"]} if spec.data.text else (255 * inputs).astype(np.uint8)
    session = onnxruntime.InferenceSession(to_onnx(model))
    (exported,) = session.run(None, {"inputs": model.encode(rows)})
    assert exported == pytest.approx(model.predict(rows).probabilities, abs=1e-4)


def test_a_folder_is_pinned_by_all_that_defines_it_and_no_pickle_is_opened(tmp_path):
    folder = tiny_bert(tmp_path / "published")
    pinned, _ = read_pretrained(job("published", TEXT), tmp_path / "job.yaml")
    assert read_pretrained(pinned, tmp_path / "job.yaml")[0] == pinned
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))
    with pytest.raises(InputError, match=pinned.model.sha256):
        read_pretrained(pinned, tmp_path / "job.yaml")
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(InputError, match="cannot be used: it lacks"):
        network_of(*read_pretrained(job(folder, TEXT), tmp_path))
    (folder / "model.safetensors").unlink()
    torch.save({}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        read_pretrained(job(folder, TEXT), tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        {"settings": {"_attn_implementation_internal": "kernel"}},
        {"settings": {"auto_map": "code"}},
        {"settings": {"hidden_act": "some/kernel"}},
        {"architecture": "hf-hub:some/model"},
    ],
)
def test_a_job_cannot_hold_a_setting_that_would_fetch_code(change):
    backbone = {"architecture": "bert", "settings": {}, "pooling": "mean", "tokeniser_bytes": 9}
    assert Model(kind="pretrained", name="a", backbone=backbone).backbone.architecture == "bert"
    with pytest.raises(ValidationError):
        Model(kind="pretrained", name="a", backbone=backbone | change)


@pytest.mark.parametrize("gradients", [False, True])
def test_a_long_text_cannot_spoil_the_rows_beside_it(tmp_path, gradients):
    spec, published = read_pretrained(job(tiny_bert(tmp_path / "bert"), TEXT), tmp_path)
    module = network_of(spec, published).module
    module.encoder.model.embeddings.position_embeddings.weight[20:] = 3e38
    inputs = torch.from_numpy(encoder_of(spec.data, {"text": ["a b", "c " * 40]}).inputs())
    with torch.set_grad_enabled(gradients):
        alone, beside = (module[:2](rows)[0] for rows in (inputs[:1], inputs))
    assert alone.allclose(beside, atol=1e-5, equal_nan=True)


@pytest.mark.parametrize(
    "change",
    [
        {"normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"}},
        {"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKD"}] * 2}},
        {
            "pre_tokenizer": {
                "type": "Split",
                "pattern": {"Regex": "a"},
                "behavior": "Removed",
                "invert": False,
            }
        },
        {"model": {"type": "WordLevel", "vocab": {"?" * 999: 0}, "unk_token": "?" * 999}},
    ],
)
def test_a_tokeniser_that_could_blow_up_a_chosen_word_is_never_run(tmp_path, change):
    described = json.loads((tiny_bert(tmp_path) / "tokenizer.json").read_text())
    file = json.dumps(described | change).encode()
    backbone = TextBackbone(
        architecture="bert", settings={}, pooling="mean", tokeniser_bytes=len(file)
    )
    (tokeniser := Tokeniser(backbone, 8)).file.copy_(torch.tensor(list(file)))
    with pytest.raises(ValueError, match="its tokeniser"):
        tokeniser(torch.zeros(1, 4))


def test_an_encoder_that_its_file_cannot_fill_is_refused_before_it_is_built(tmp_path):
    spec, weights = read_pretrained(job(tiny_bert(tmp_path / "bert"), TEXT), tmp_path)
    backbone = spec.model.backbone
    huge = backbone.model_copy(update={"settings": backbone.settings | {"vocab_size": 10**11}})
    with pytest.raises(InputError, match="too few weights"):
        make_initial_weights(
            spec.model.model_copy(update={"backbone": huge}), spec.data, None, weights
        )
