"""Correcting the model's forecast by the features of each request.

An option's forecast is the model's, plus a weighted sum of terms (stack.py). A term is a regression
(linear.py), or the option's losses on similar requests (tallies.py): those of the same segment
(segments.py), or of the same part of a tree (forest.py). The weights are learned. The terms' doubt
is added to the model's, and the one explorer does the rest.

Failures from one segment, between successes from others, are taken for an outage in that segment,
and the model is not told of them.

All that is learned follows from the reports, in their order. So every worker holds the same.
"""
