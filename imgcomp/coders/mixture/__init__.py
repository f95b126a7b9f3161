"""The mixture codec: 8×8 blocks predicted from their border, in the basis of a chosen class.

`decoder` is the top of all that the format fixes. `encoder` builds on that and makes the choices;
decoding never imports it. `coder` offers both to the pipeline.

An image is a sum of layers. A layer is cut into stripes of rows, and has one to three planes: the
lead, which picks each block's class, and its followers. A level is a quantised coefficient as it is
coded, and its value is the number of steps that it stands for. Qn means a fixed-point number with
n fraction bits.
"""
