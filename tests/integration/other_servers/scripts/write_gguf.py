"""Usage: write_gguf.py MODEL FILE. Converts a BERT embedder or reranker from Hugging Face."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def source(name):
    return Path(hf_hub_download(sys.argv[1], name))


config = json.loads(source("config.json").read_text())
weights = load_file(source("model.safetensors"))
reranks = "classifier.weight" in weights

writer = gguf.GGUFWriter(sys.argv[2], "bert")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(config["num_attention_heads"])
writer.add_layer_norm_eps(config["layer_norm_eps"])
writer.add_causal_attention(False)
writer.add_pooling_type(gguf.PoolingType.RANK if reranks else gguf.PoolingType.MEAN)


def spelled(token):
    """BERT marks the pieces that continue a word, and llama.cpp those that begin one."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token[2:] if token.startswith("##") else f"\N{LOWER ONE EIGHTH BLOCK}{token}"


tokens = source("vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
special = {name: tokens.index(f"[{name}]") for name in ("PAD", "UNK", "CLS", "SEP", "MASK")}
writer.add_tokenizer_model("bert")
writer.add_token_list([spelled(token) for token in tokens])
kinds = [gguf.TokenType.NORMAL] * len(tokens)
for number in special.values():
    kinds[number] = gguf.TokenType.CONTROL
writer.add_token_types(kinds)
writer.add_token_type_count(config["type_vocab_size"])
writer.add_pad_token_id(special["PAD"])
writer.add_unk_token_id(special["UNK"])
writer.add_bos_token_id(special["CLS"])
writer.add_sep_token_id(special["SEP"])
writer.add_mask_token_id(special["MASK"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
head = {"pooler.dense": "cls", "classifier": "cls.output"}
for name, tensor in weights.items():
    layer, _, kind = name.removeprefix("bert.").rpartition(".")
    if kind != "position_ids" and (reranks or layer not in head):
        writer.add_tensor(f"{head.get(layer) or names[layer]}.{kind}", tensor.astype(np.float32))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
