"""Captions a video with SmolVLM2: Percepta encodes it, and transformers writes the text.

python caption.py VIDEO [MAX_FRAMES]
"""

import sys

import percepta
import torch
import transformers as hf

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"

max_frames = int(sys.argv[2]) if len(sys.argv) > 2 else None
rows = percepta.Encoder(MODEL).encode(sys.argv[1], max_frames=max_frames)
tokenizer = hf.AutoTokenizer.from_pretrained(MODEL)
model = hf.AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)

question = "Describe this video in one sentence."
prompt = f"<|im_start|>User: {rows.layout.prompt}{question}<end_of_utterance>\nAssistant:"
tokens = tokenizer(prompt, return_tensors="pt").input_ids
embeddings = model.get_input_embeddings()(tokens).detach()
embeddings[tokens == model.config.image_token_id] = torch.from_numpy(rows)
answer = model.generate(inputs_embeds=embeddings, max_new_tokens=30, do_sample=False)
print(tokenizer.decode(answer[0], skip_special_tokens=True).strip())
