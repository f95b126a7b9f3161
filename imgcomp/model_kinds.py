"""Every kind of model, with its trainer, its coder and its pictures.

A new kind is an entry here; if it is lossy, its methods also go in `options.METHODS`.

The parts are given by name, and each layer imports its own with `pkgutil.resolve_name` when it is
first needed. So this table depends on no layer, and one kind never loads another's kernels.
"""

import re
from typing import NamedTuple

from imgcomp.errors import NewerFormatError


class ModelKind(NamedTuple):
    methods: tuple[str, ...]  # that train this kind
    arrays: str  # a pattern for the names of those that its decoder reads
    trainer: str  # of a lossy kind, a `training.Trainer`
    coder: str | None  # of a lossy kind: it takes the model, and gives a `coders.protocol.Coder`
    portrait: str | None = None  # a subclass of `analysis.inspection.portrait.Portrait`
    adapts_builtin: bool = False  # its training starts from the built-in model

    @property
    def is_lossy(self) -> bool:
        return self.coder is not None

    def knows(self, array: str) -> bool:
        """An array that this release does not know could change the pixels."""
        return array.startswith(_NOT_FOR_DECODERS) or bool(re.fullmatch(self.arrays, array))


def _block_kind(methods: tuple[str, ...], arrays: str, portrait: str) -> ModelKind:
    return ModelKind(
        methods,
        arrays=f"block_size|odds|context_weights|mean_taps|mean_hints|{arrays}",
        trainer="imgcomp.training.block.trainer:train_block_model",
        coder="imgcomp.coders.block.coder:BlockCoder",
        portrait=f"imgcomp.analysis.inspection.block_portraits:{portrait}",
    )


_NOT_FOR_DECODERS = ("encoder_", "chooser_", "extra_")
_ARRAYS_OF_A_ROLE = (
    "filters|trunk|embeddings|class_(odds|biases|states|scales|stops)|first_state|updates|scales"
    "|stops|couplings|odds|predictors|bases|traits"
    "|restorer_(phases|analysis|mixing|gates|gate_biases|synthesis)"
)

# How the names of an exact model's arrays start, and what each part serves.
EXACT_PARTS = {"jpeg": "JPEG files", "samples": "samples", "graphics": "graphics"}

KINDS = {
    "mixture": ModelKind(
        methods=("mixture",),
        arrays="classes|positions|transitions|stop_slots|step_shapes|area_odds|doubling_taps"
        f"|aligned_size|follower_slope_trust|(lead|follower)_({_ARRAYS_OF_A_ROLE})",
        trainer="imgcomp.training.mixture.adapt:adapt_builtin",
        coder="imgcomp.coders.mixture.coder:MixtureCoder",
        portrait="imgcomp.analysis.inspection.mixture_portrait:MixturePortrait",
        adapts_builtin=True,
    ),
    "basis": _block_kind(("pca", "gha"), "basis|scan_order", "BasisPortrait"),
    "codebook": _block_kind(("kmeans", "som"), "codewords|codeword_odds", "CodebookPortrait"),
    "network": _block_kind(
        ("autoencoder",),
        "latents|(decoder_(hidden|output|gates)|prior)(_shift)?",
        "NetworkPortrait",
    ),
    "exact": ModelKind(
        methods=("exact", "jpeg"),
        arrays="jpeg_(tables|stop_slots|(lead|follower)_(filters|trunk|mixers|mixer_numbers"
        "|hint_weights|hint_biases|updates|outputs|stops|stop_biases))"
        "|graphics_(entries|values|(bilevel|labels|colours)_(tables|outputs|risks))"
        "|samples_(haste|(lead|follower)_(widths|hidden|biases|rows|columns|outputs))",
        trainer="imgcomp.training.exact:train_exact_model",
        coder=None,
        adapts_builtin=True,
    ),
}


def kind_named(name: str) -> ModelKind:
    if name not in KINDS:
        raise NewerFormatError(f"the model is of unknown kind {name!r}; upgrade imgcomp")
    return KINDS[name]


def kind_trained_by(method: str) -> str:
    return next(name for name, kind in KINDS.items() if method in kind.methods)
