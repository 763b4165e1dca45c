"""The names and order of a screener's outputs besides its 30 + 39 logits."""

MASKS = ("disc", "fovea", "red", "bright")
"""Planes of the output `masks`. Red lesions are bleeds; bright ones are exudates and drusen."""
MASK_STRIDE = 8

ATTRIBUTES = (
    "right_eye",
    "oedema",
    "ungradable",
    "macula_hidden",
    "disc_hidden",
    "other_view",
    "not_fundus",
)
"""The log-odds in the output `attributes`. `ungradable` blames the photograph, not the eye."""
