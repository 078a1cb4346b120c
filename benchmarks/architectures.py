"""Writes well-known image classifiers with random weights: architectures.py FOLDER.

It needs torch, torchvision, timm and onnxscript, so give it an environment of its own.
"""

import sys
from pathlib import Path

import timm
import torch
import torchvision
from untrained import settle_statistics

FROM_TORCHVISION = """mobilenet_v2 mobilenet_v3_small resnet18 shufflenet_v2_x0_5 squeezenet1_1
    efficientnet_b0 mnasnet0_5 regnet_y_400mf""".split()
FROM_TIMM = "convnext_atto mobilevit_xxs ghostnet_050 edgenext_xx_small".split()
SIDE = 128


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(FROM_TORCHVISION + FROM_TIMM):
        torch.manual_seed(0)
        create = timm.create_model if name in FROM_TIMM else torchvision.models.get_model
        network = create(name, num_classes=100)
        settle_statistics(network, lambda net: net(torch.randn(16, 3, SIDE, SIDE)))
        # People use both of PyTorch's exporters, and they write different graphs.
        options = {"dynamo": number % 2 == 1, "external_data": False, "verbose": False}
        example = (torch.randn(1, 3, SIDE, SIDE),)
        torch.onnx.export(network, example, folder / f"{name}.onnx", **options)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
