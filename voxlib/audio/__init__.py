"""Audio decoding, channel simulation and speech synthesis."""
