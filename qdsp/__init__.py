"""Which integers a quantized network gives on a Cadence HiFi DSP."""

__version__ = "0.1.0"
