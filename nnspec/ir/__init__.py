"""The tensor IR: a few primitives, each with its shape rule, its meaning and its gradient.

Axis 0 is the batch and the last axis holds the features, so an image is [batch, height, width, channels].
Ids and positions are integers and comparisons give booleans; arithmetic that mixes types is done in float32.
"""
