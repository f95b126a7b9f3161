"""What the coders share: colour, blocks, quantiser steps, fixed-point layers, entropy coding."""
