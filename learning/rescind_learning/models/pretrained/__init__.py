"""`kind: pretrained`: a frozen text encoder or image model, with a new head and any LoRA adapters.

- `download`: reading the model from the Hugging Face Hub or a folder, as one safetensors file.
- `building`: the torch module, from the job's description of the architecture.
- `tokeniser`, `text`, `images`, `lora`: its layers.
- `libraries`: importing transformers and timm, which are extras.
"""
