"""Exports a sentence-transformers model to the folder that SKILL_CONSOLE_EMBEDDING_MODEL takes.

Run it in an environment of its own, since the console needs none of these:

    pip install torch transformers onnx
    python tests/bench/export_onnx.py sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 FOLDER
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

INPUTS = ["input_ids", "attention_mask"]


class TokenVectors(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    (options.folder / "onnx").mkdir(parents=True, exist_ok=True)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokenizer.backend_tokenizer.save(str(options.folder / "tokenizer.json"))
    # Texts of two lengths, so that the trace keeps the mask.
    sample = tokenizer(["Where is my order?", "你好"], padding=True, return_tensors="pt")
    torch.onnx.export(
        TokenVectors(AutoModel.from_pretrained(options.model, attn_implementation="eager")).eval(),
        tuple(sample[name] for name in INPUTS),
        options.folder / "onnx" / "model.onnx",
        input_names=INPUTS,
        output_names=["last_hidden_state"],
        dynamic_axes={name: {0: "text", 1: "token"} for name in [*INPUTS, "last_hidden_state"]},
        dynamo=False,
    )


if __name__ == "__main__":
    main()
