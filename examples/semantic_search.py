"""Finds the lines of a text file that are nearest in meaning to a question, with MiniLM.

    pip install numpy "tokenizers>=1"
    doctor fix model.onnx -o minilm --dim sequence_length=1..128
    make -C minilm/cpp shared
    python semantic_search.py minilm/cpp tokenizer.json notes.txt "how do I reset the board?"

model.onnx and tokenizer.json are those of Xenova/all-MiniLM-L6-v2 on Hugging Face.
"""

import argparse
import importlib
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer, Truncation


def embed(model: ModuleType, tokenizer: CompiledTokenizer, text: str) -> np.ndarray:
    """The mean of the text's tokens, at a length of 1."""
    tokens = tokenizer.encode(text)
    outputs = model.run(
        input_ids=[tokens.ids],
        attention_mask=[tokens.attention_mask],
        token_type_ids=[tokens.type_ids],
    )
    mean = outputs["last_hidden_state"][0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", type=Path, help="the result's cpp folder")
    parser.add_argument("tokenizer", help="tokenizer.json")
    parser.add_argument("notes", type=Path, help="a text file, with one entry on each line")
    parser.add_argument("question")
    parser.add_argument("--top", type=int, default=3, help="how many lines to show")
    args = parser.parse_args()

    sys.path.insert(0, str(args.project))
    model = importlib.import_module("model")
    settings = Tokenizer.from_file(args.tokenizer)
    settings.padding = None  # the program takes each text at its own length
    settings.truncation = Truncation(max_length=model.RANGES["sequence_length"][1])
    tokenizer = settings.compile()

    lines = [line for line in args.notes.read_text("utf-8-sig").splitlines() if line.strip()]
    question = embed(model, tokenizer, args.question)
    scores = [float(embed(model, tokenizer, line) @ question) for line in lines]
    for score, line in sorted(zip(scores, lines, strict=True), reverse=True)[: args.top]:
        print(f"{score:.2f}  {line}")


if __name__ == "__main__":
    main()
