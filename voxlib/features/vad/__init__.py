"""Voice activity detection (VAD).

`energy` selects frames by level, for the papers' protocols. `detector` classifies blocks with the
`silero` network, for saved models, and `segments` turns its decisions into speech segments.
"""
