"""The tensor IR: a few primitives, each with its shape rule, its meaning and its gradient.

Axis 0 is the batch and the last axis holds the features, so an image is [batch, height, width, channels].
Every value is a float: ids are whole numbers, and truth is 0 or 1.
"""
