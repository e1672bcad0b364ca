"""The experiments behind `lowloss paper`, and the page that shows them.

Each verdict is computed from the measurement, and a difference counts once it passes four standard
errors. One seed gives one page, whatever the number of workers.
"""
