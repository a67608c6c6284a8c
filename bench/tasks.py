"""Trained models from Hugging Face with real inputs, on which quantizers are compared. They are kept under build/."""

import random
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from pydoc_data.topics import topics
from unittest.mock import MagicMock

import numpy as np
import torch
from torch import nn

from bench import detector
from bench.contenders import ROOT
from bench.networks import MainOutput
from res import make_models

PARTS = ("calibration", "evaluation")
# Of scikit-image. No photograph, sentence or command is in both parts.
PHOTOGRAPHS = {
    "calibration": "astronaut.png coffee.png camera.png ihc.png hubble_deep_field.jpg grass.png page.png",
    "evaluation": "chelsea.png rocket.jpg coins.png retina.jpg motorcycle_left.png brick.png clock_motion.png",
}
COMMANDS = {
    "calibration": (
        ("Open", "Close", "Please find", "Do not touch"),
        ("the front door", "my red bicycle", "the second window", "a big garden"),
    ),
    "evaluation": (
        ("Turn on", "Turn off", "Where is", "Show me"),
        ("the kitchen light", "the radio", "the little computer"),
    ),
}
VOICES = ("en-us", "en-us+f3", "en-gb", "en-us+m3")
SPEECH_SECONDS, SPEECH_RATE = 3, 16_000


def crops(size: int, _hub_name: str, part: str, count: int) -> Iterator[make_models.Tensors]:
    import skimage
    from PIL import Image

    pick = random.Random(0)
    for name in islice(cycle(PHOTOGRAPHS[part].split()), count):
        photo = Image.open(Path(skimage.data_dir) / name).convert("RGB")
        side = int(min(photo.size) * pick.uniform(0.5, 1))
        x, y = pick.randint(0, photo.width - side), pick.randint(0, photo.height - side)
        square = np.array(photo.resize((size, size), box=(x, y, x + side, y + side)))
        standard = (square / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        yield {"pixel_values": torch.from_numpy(standard.transpose(2, 0, 1)[None]).float()}


def manual_sentences() -> list[str]:
    return sorted(set(re.findall(r"[A-Z][a-z][a-z ,]{50,200}\.", re.sub(r"\s+", " ", " ".join(topics.values())))))


def sentences(length: int, hub_name: str, part: str, count: int) -> Iterator[make_models.Tensors]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(hub_name)
    for text in random.Random(0).sample(manual_sentences()[PARTS.index(part) :: 2], count):
        tokens = tokenizer(text, max_length=length, padding="max_length", truncation=True, return_tensors="pt")
        yield {name: tokens[name] for name in ("input_ids", "attention_mask")}


def spoken_commands(_hub_name: str, part: str, count: int) -> Iterator[make_models.Tensors]:
    """Each begins after a pause, at a level of its own, over faint noise."""
    from transformers import WhisperFeatureExtractor

    pick, spectrogram = random.Random(part), WhisperFeatureExtractor(chunk_length=SPEECH_SECONDS)
    resample = ["sox", "-V1", "--type=wav", "-", "--type=f32", f"--rate={SPEECH_RATE}", "-"]
    for seed, (verb, noun) in enumerate(islice(product(*COMMANDS[part]), count)):
        wav = subprocess.check_output(["espeak-ng", "--stdout", "-s150", "-v", pick.choice(VOICES), f"{verb} {noun}."])
        voice = np.frombuffer(subprocess.check_output(resample, input=wav), np.float32)
        sound = np.random.default_rng(seed).normal(0, 0.001, SPEECH_SECONDS * SPEECH_RATE).astype(np.float32)
        after_pause = sound[pick.randint(1000, 4000) :][: len(voice)]
        after_pause += pick.uniform(0.2, 1) * voice[: len(after_pause)]
        yield {"input_features": spectrogram(sound, sampling_rate=SPEECH_RATE, return_tensors="pt").input_features}


def latents(hub_name: str, part: str, count: int) -> Iterator[make_models.Tensors]:
    """Of 8 x 8, which the model's own encoder makes of the crops."""
    from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL

    vae = AutoencoderKL.from_pretrained(hub_name).requires_grad_(False)
    for crop in crops(64, hub_name, part, count):
        yield {"sample": vae.post_quant_conv(vae.encode(crop["pixel_values"] / 2.5).latent_dist.mean)}


def vae_decoder(hub_name: str) -> nn.Module:
    from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL

    decoder: nn.Module = AutoencoderKL.from_pretrained(hub_name).decoder
    return decoder


def from_transformers(hub_name: str, head: str = "AutoModel") -> nn.Module:
    import transformers

    return getattr(transformers, head).from_pretrained(hub_name, attn_implementation="eager")


def short_whisper_encoder(hub_name: str) -> nn.Module:
    encoder, positions = from_transformers(hub_name).encoder, 50 * SPEECH_SECONDS
    encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions])
    encoder.config.max_source_positions = positions
    return encoder


def from_timm(hub_name: str) -> nn.Module:
    """timm imports torchvision, which these models do not use, and whose wheel does not fit PyTorch's CPU build."""
    parts = ("", ".datasets", ".ops", ".ops.misc", ".transforms", ".transforms.functional")
    absent = {f"torchvision{part}": MagicMock() for part in parts if f"torchvision{part}" not in sys.modules}
    sys.modules.update(absent)
    import timm

    for name in absent:
        del sys.modules[name]  # Or else transformers would try to use it.
    body = timm.create_model(f"hf_hub:{hub_name}", pretrained=True)
    classify = body.forward
    body.forward = lambda pixel_values: classify(pixel_values)
    return body


@dataclass(frozen=True)
class Task:
    title: str
    hub_name: str
    inputs: Callable[[str, str, int], Iterator[make_models.Tensors]]
    load: Callable[[str], nn.Module] = from_transformers
    samples: tuple[int, int] = (32, 48)  # For each of PARTS.
    first_judged_channel: int = 0  # Those before it would drown the others.


CLASSIFIER = partial(from_transformers, head="AutoModelForImageClassification")
TASKS = {
    "resnet18": Task("ResNet-18", "microsoft/resnet-18", partial(crops, 224), CLASSIFIER),
    "mobilenetv2": Task("MobileNetV2", "timm/mobilenetv2_100.ra_in1k", partial(crops, 160), from_timm, (32, 24)),
    "mobilenetv3_small": Task(
        "MobileNetV3-Small", "timm/mobilenetv3_small_100.lamb_in1k", partial(crops, 160), from_timm, (32, 24)
    ),
    "convnext_atto": Task("ConvNeXt-Atto", "timm/convnext_atto.d2_in1k", partial(crops, 160), from_timm, (32, 24)),
    "yolo_head": Task(
        "A detector's scores",
        "timm/mobilenetv2_100.ra_in1k",
        detector.scenes,
        lambda hub_name: detector.trained_on(from_timm(hub_name)),
        (32, 24),
        first_judged_channel=4,
    ),
    "dinov2_small": Task("DINOv2-small", "facebook/dinov2-small", partial(crops, 126)),
    "whisper_encoder": Task(
        "Whisper-tiny encoder", "openai/whisper-tiny", spoken_commands, short_whisper_encoder, (16, 12)
    ),
    "minilm": Task("MiniLM-L6", "sentence-transformers/all-MiniLM-L6-v2", partial(sentences, 48)),
    "distilbert": Task("DistilBERT", "distilbert/distilbert-base-uncased", partial(sentences, 32)),
    "vit_base": Task("ViT-Base", "google/vit-base-patch16-224", partial(crops, 224), CLASSIFIER, (32, 12)),
    "sd_vae": Task("Stable Diffusion's VAE decoder", "stabilityai/sd-vae-ft-mse", latents, vae_decoder, (32, 12)),
}


def task_folder(name: str, models: Path | None) -> Path:
    """It has model.onnx, and calibration/ and evaluation/ with a test_data_set_N for each sample."""
    folder = models / name if models and (models / name).exists() else ROOT / "build" / "networks" / name
    if folder.exists():
        return folder
    task, draft = TASKS[name], folder.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    example = next(task.inputs(task.hub_name, "calibration", 1))
    model = MainOutput(task.load(task.hub_name), list(example)).requires_grad_(False)
    make_models.export(model, example, draft, opset=17)
    for part, count in zip(PARTS, task.samples, strict=True):
        for index, inputs in enumerate(task.inputs(task.hub_name, part, count)):
            make_models.store_answer(model, inputs, draft / part, index)
    return draft.rename(folder)
