"""Correcting what an agent believes by the features of each request.

An option's forecast is the base belief's, plus terms from linear.py, segments.py and forest.py.
Each term also has a part that all options share, for requests that are hard or easy for everyone.
Once the terms count in full, at least half of the base belief's ups and downs are put down to the
mix of requests. Where a broad kind of request is hard, each option is judged there by its own
record, which starts from that of the others.

Failures from one segment, between successes from others, are taken for an outage in that segment,
and the base belief is not told of them.

Trees are fitted on a background thread as the reports grow. They take effect a bounded number of
reports later, as an event in the record, so every worker uses the same trees.
"""
