"""Tiny random vision encoders and image-text models, as transformers saves them."""

import json

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

BLOCKS = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 6, "num_attention_heads": 2}
VISION = BLOCKS | {"image_size": 32, "patch_size": 4}
ENCODERS = {
    "dinov2": VISION,
    "dinov2_with_registers": VISION,
    "vit": VISION,
    "vit_mae": VISION,
    "resnet": {"embedding_size": 4, "hidden_sizes": [4, 8, 8, 16], "depths": [1, 1, 1, 1]},
    "swin": {"embed_dim": 4, "depths": [1, 1, 1], "num_heads": [1, 1, 1], "window_size": 4, "image_size": 64},
}
PROCESSORS = {
    "siglip": {"image_processor_type": "SiglipImageProcessor", "size": {"height": 32, "width": 32}},
    "siglip2": {"image_processor_type": "Siglip2ImageProcessor", "patch_size": 4, "max_num_patches": 64},
    "clip": {"image_processor_type": "CLIPImageProcessor", "size": {"shortest_edge": 32}, "crop_size": 32},
}
MOST_TOKENS = 64
MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]


def write_encoder(folder, kind="dinov2"):
    return _write(folder, transformers.AutoConfig.for_model(kind, **ENCODERS[kind]), {})


def write_matcher(folder, kind="siglip"):
    """Its tokenizer has a token for each character."""
    vocabulary = {token: number for number, token in enumerate(["<pad>", "<unk>", *map(chr, range(33, 127)), "<eos>"])}
    end = vocabulary["<eos>"]
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", end)])
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<eos>")
    wrapped.save_pretrained(folder)
    text = BLOCKS | {"vocab_size": len(vocabulary), "max_position_embeddings": MOST_TOKENS}
    text |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": end}
    vision = BLOCKS | {"patch_size": 4, "num_patches": 64} if kind == "siglip2" else VISION
    config = transformers.AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    return _write(folder, config, PROCESSORS[kind])


def _write(folder, config, preparation):
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(config)
    if hasattr(network, "logit_scale"):
        torch.nn.init.constant_(network.logit_scale, 3)
    network.save_pretrained(folder)
    preparation = preparation | {"image_mean": MEAN, "image_std": DEVIATION}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
    return folder
