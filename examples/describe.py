"""Describes an image with SmolVLM: Percepta encodes it, and transformers writes the text.

python describe.py IMAGE
"""

import sys

import percepta
import torch
import transformers as hf

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"

rows = percepta.Encoder(MODEL).encode(sys.argv[1])
tokenizer = hf.AutoTokenizer.from_pretrained(MODEL)
model = hf.AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)

prompt = f"<|im_start|>User:{rows.layout.prompt}What is this?<end_of_utterance>\nAssistant:"
tokens = tokenizer(prompt, return_tensors="pt").input_ids
embeddings = model.get_input_embeddings()(tokens).detach()
embeddings[tokens == model.config.image_token_id] = torch.from_numpy(rows)
answer = model.generate(inputs_embeds=embeddings, max_new_tokens=20, do_sample=False)
print(tokenizer.decode(answer[0], skip_special_tokens=True).strip())
