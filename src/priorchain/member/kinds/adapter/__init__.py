"""Adapter schemas: the bank is the B half of a LoRA on the model's inner layers."""
