"""The arrays that each kind of model may hold. Any other could change the pixels."""

import re

_BLOCK = "block_size|odds|context_weights|mean_taps|mean_hints"
_ROLE = (
    "filters|trunk|embeddings|class_(odds|biases|states|scales|stops)|first_state|updates|scales"
    "|stops|couplings|odds|predictors|bases|traits"
    "|restorer_(phases|analysis|mixing|gates|gate_biases|synthesis)"
)
_OF_KIND = {
    "basis": f"{_BLOCK}|basis|scan_order",
    "network": f"{_BLOCK}|latents|(decoder_(hidden|output|gates)|prior)(_shift)?",
    "codebook": f"{_BLOCK}|codewords|codeword_odds",
    "mixture": "classes|positions|transitions|stop_slots|step_shapes|area_odds|doubling_taps"
    f"|aligned_size|(lead|follower)_({_ROLE})",
}
_NOT_FOR_DECODERS = ("encoder_", "chooser_", "extra_")


def is_known(kind: str, name: str) -> bool:
    return name.startswith(_NOT_FOR_DECODERS) or bool(re.fullmatch(_OF_KIND.get(kind, ".*"), name))
