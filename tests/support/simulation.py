from scipy.stats import binom

TRIALS = 500


def at_most(rate):
    """How many of the trials may fail, allowing for sampling error."""
    return binom.ppf(0.995, TRIALS, rate)
