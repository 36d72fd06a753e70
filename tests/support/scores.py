"""IDF1 of MOTChallenge rows."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from reidrt.images import overlaps
from reidrt.video.timeline import corners_of


def idf1(rows, truth):
    hits = np.zeros((int(rows[:, 1].max()) + 1, int(truth[:, 1].max()) + 1))
    for frame in np.unique(rows[:, 0]):
        ours, theirs = (own[own[:, 0] == frame] for own in (rows, truth))
        found, true = np.nonzero(overlaps(corners_of(ours), corners_of(theirs)) >= 0.5)
        np.add.at(hits, (ours[found, 1].astype(int), theirs[true, 1].astype(int)), 1)
    return 200 * hits[linear_sum_assignment(hits, maximize=True)].sum() / (len(rows) + len(truth))
