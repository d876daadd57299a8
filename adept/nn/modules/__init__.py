"""The layers. Each holds parameters and settings, and leaves the arithmetic to `nn.functional`."""
