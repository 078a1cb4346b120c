"""Writes two detectors with their post-processing and random weights: detectors.py FOLDER.

It needs torch, torchvision and ultralytics, so give it an environment of its own. Beside each
model go images on which it finds something, for `--inputs`.
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from ultralytics import YOLO
from untrained import settle_statistics

CLASS_BIAS = -2.6
"""With it, some of an untrained YOLO's boxes pass its confidence threshold, and most do not."""


def images(count: int, side: int) -> torch.Tensor:
    return torch.nn.functional.interpolate(torch.rand(count, 3, 40, 40), size=side)


def write_yolo() -> None:
    yolo = YOLO("yolo11n.yaml")
    settle_statistics(yolo.model, lambda net: net(images(8, 320)))
    for branch in yolo.model.model[-1].cv3:
        branch[-1].bias.data.fill_(CLASS_BIAS)
    Path(yolo.export(format="onnx", nms=True)).rename("yolo11n.onnx")
    np.save("yolo11n.npy", images(3, 640).numpy())


def write_ssdlite() -> None:
    create = torchvision.models.detection.ssdlite320_mobilenet_v3_large
    ssd = create(weights=None, weights_backbone=None)
    settle_statistics(ssd, lambda net: net.head([*net.backbone(images(8, 320) * 2 - 1).values()]))
    names = {"input_names": ["images"], "output_names": ["boxes", "scores", "labels"]}
    torch.onnx.export(ssd, (images(1, 320),), "ssdlite.onnx", dynamo=False, **names)
    np.save("ssdlite.npy", images(3, 320).numpy())


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    torch.manual_seed(0)
    write_yolo()
    write_ssdlite()
