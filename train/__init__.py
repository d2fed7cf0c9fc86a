"""Training: `python -m train PRESET_OR_FILE data=PATH out=DIR`."""
