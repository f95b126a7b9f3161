"""The mixture's encoder. Nothing here is part of the format, and decoding imports none of it.

From the top: `picture_encoder` picks the layers from a `pyramid`, `stripe_encoder` codes their
stripes, `plane_encoder` is the loop over blocks, `class_search` picks a block's class and `trellis`
its levels. `error_limit` checks the result. High efforts add `beam_search` and `look_ahead`.
"""
