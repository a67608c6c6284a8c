"""Trained models from Hugging Face with real inputs, on which quantizers are compared. They are kept under build/."""

import random
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import torch

from bench.contenders import ROOT
from bench.networks import MainOutput
from res import make_models

SAMPLES = {"calibration": 32, "evaluation": 48}
# Of scikit-image. No photograph is on both sides.
PHOTOGRAPHS = {
    "calibration": ["astronaut", "coffee", "camera", "immunohistochemistry", "hubble_deep_field", "grass"],
    "evaluation": ["chelsea", "rocket", "coins", "retina", "brick", "clock"],
}


def crops(size: int, _hub_name: str, part: str) -> Iterator[make_models.Tensors]:
    import skimage

    pick = random.Random(part)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    for name in (PHOTOGRAPHS[part] * SAMPLES[part])[: SAMPLES[part]]:
        photo = torch.atleast_3d(torch.from_numpy(getattr(skimage.data, name)()) / 255).permute(2, 0, 1)
        side = int(min(photo.shape[1:]) * pick.uniform(0.5, 1))
        top, left = (pick.randint(0, length - side) for length in photo.shape[1:])
        square = photo[None, :, top : top + side, left : left + side]
        small = torch.nn.functional.interpolate(square, size, mode="bilinear", antialias=True)
        yield {"pixel_values": (small - mean) / deviation}


def manual_sentences() -> list[str]:
    return sorted(set(re.findall(r"[A-Z][a-z ,]{50,200}\.", re.sub(r"\s+", " ", " ".join(topics.values())))))


def sentences(length: int, hub_name: str, part: str) -> Iterator[make_models.Tensors]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(hub_name)
    for text in random.Random(0).sample(manual_sentences()[list(SAMPLES).index(part) :: 2], SAMPLES[part]):
        tokens = tokenizer(text, max_length=length, padding="max_length", truncation=True, return_tensors="pt")
        yield {name: tokens[name] for name in ("input_ids", "attention_mask")}


@dataclass(frozen=True)
class Task:
    title: str
    hub_name: str
    inputs: Callable[[str, str], Iterator[make_models.Tensors]]
    head: str = "AutoModel"


TASKS = {
    "resnet18": Task("ResNet-18", "microsoft/resnet-18", partial(crops, 224), "AutoModelForImageClassification"),
    "minilm": Task("MiniLM-L6", "sentence-transformers/all-MiniLM-L6-v2", partial(sentences, 48)),
    "dinov2_small": Task("DINOv2-small", "facebook/dinov2-small", partial(crops, 126)),
    "distilbert": Task("DistilBERT", "distilbert/distilbert-base-uncased", partial(sentences, 32)),
}


def task_folder(name: str, models: Path | None) -> Path:
    """It has model.onnx, and calibration/ and evaluation/ with a test_data_set_N for each sample."""
    folder = models / name if models and (models / name).exists() else ROOT / "build" / "networks" / name
    if folder.exists():
        return folder
    import transformers

    task, draft = TASKS[name], folder.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    example = next(task.inputs(task.hub_name, "calibration"))
    body = getattr(transformers, task.head).from_pretrained(task.hub_name, attn_implementation="eager")
    model = MainOutput(body, list(example)).requires_grad_(False)
    make_models.export(model, example, draft, opset=17)
    for part in SAMPLES:
        for index, inputs in enumerate(task.inputs(task.hub_name, part)):
            make_models.store_answer(model, inputs, draft / part, index)
    return draft.rename(folder)
