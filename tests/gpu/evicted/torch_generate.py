"""Samples text from a tiny Llama with seeded random weights."""

import os

os.environ["HF_HUB_OFFLINE"] = "1"

import rounds
import tensors
import torch
from transformers import LlamaConfig, LlamaForCausalLM

TOKENS = 8

torch.manual_seed(1)
state = tensors.new_state()
config = LlamaConfig(
    vocab_size=1024,
    hidden_size=256,
    intermediate_size=512,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=4,
    pad_token_id=0,
)
model = LlamaForCausalLM(config).cuda().eval()
text = torch.randint(3, config.vocab_size, (4, TOKENS), device="cuda")
for _ in rounds.until_input_ends():
    output = model.generate(
        text,
        attention_mask=torch.ones_like(text),
        do_sample=True,
        min_new_tokens=TOKENS,
        max_new_tokens=TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    text = output.sequences[:, TOKENS:]
    assert output.logits[-1].isfinite().all()
    tensors.record(text, *output.logits)
    tensors.record_state(tensors.advance(state))
