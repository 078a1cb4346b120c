"""Writes one of timm's ImageNet classifiers as classifier.onnx, and its classes as labels.h.

Run it where torch, timm, onnx and onnxscript are installed: python export.py [NAME]
"""

import json
import sys
from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo

model = timm.create_model(sys.argv[1] if sys.argv[1:] else "resnet18.a1_in1k", pretrained=True)
facts = model.eval().pretrained_cfg
example = (torch.zeros(1, *facts["input_size"]),)
torch.onnx.export(model, example, "classifier.onnx", input_names=["image"], output_names=["scores"])

classes = ImageNetInfo()
names = (classes.index_to_description(index) for index in range(classes.num_classes()))
Path("labels.h").write_text("".join(f"{json.dumps(name)},\n" for name in names))

print("--mean", ",".join(map(str, facts["mean"])), "--std", ",".join(map(str, facts["std"])))
