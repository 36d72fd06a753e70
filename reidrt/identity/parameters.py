"""The fitted numbers of linking. benchmarks/fit_identity.py finds them, and shows what each rule is worth."""

from typing import NamedTuple


class Parameters(NamedTuple):
    """Evidence, links and costs are in log-odds. Cosines are of embeddings from which the mean person was taken."""

    # Appearance.
    evidence_per_cosine: float = 26.0
    neutral_cosine: float = 0.44  # At which two long views speak neither for one person nor for two.
    neutral_fall: float = 0.18  # How much lower that is for the briefest views,
    size_share: float = 1.0  # and the share of that fall which a near and a far view get.
    steady_cosine: float = 0.73  # And it rises by as much as three in four cosines within tracks exceed this one.
    half_seconds: float = 0.5  # The visible time at which half of a mean embedding is the person, and half is noise.
    large_height: float = 65.0  # From so many pixels on, a crop's embedding is not corrected for its size.
    blurred_height: float = 16.0  # Crops of so many pixels give half the evidence.
    blur_likeness: float = 1.2  # How far the neutral cosine rises per unit of the usual sharpness that both views lack.
    spread_power: float = 1.3  # Where strangers' cosines spread more, the evidence falls by this power,
    spread_shift: float = 0.55  # and the neutral cosine rises by this one.
    same_look_share: float = 0.49  # Tracks nearer than this share of strangers' distance have one vote in the mean.

    # Links by the tracker: where nothing happened, where boxes overlap, and over a gap.
    plain_link: float = 6.8
    overlap_link: float = 4.3
    gap_link: float = 3.2
    trust_weight: float = 7.3  # Added to all but brief gaps, for a tracker that never loses anyone.

    # Links by motion, from the end of one track to the start of another.
    motion_link: float = 4.4
    motion_seconds: float = 0.86  # In this time, such a link falls by a factor of e.
    motion_miss: float = 0.19  # By how many box heights a prediction usually misses at once.
    overruling_height: float = 45.0  # For boxes of so many pixels, one that contradicts the tracker is half as strong.

    # Joins.
    link_cost: float = 0.85  # Of any join along a link.
    candidates_weight: float = 0.93  # Of a join by appearance alone, per log of the people,
    rarity_weight: float = 1.5  # and per log of newcomers per return, which across cameras only adds.
    caution: float = 1.0  # A factor on those costs.

    # Releasing tracklets that keep two groups of one person apart.
    release_cost: float = 0.28  # Per tracklet, and again per unit of what holds it in its group.
    max_released_share: float = 0.4  # Of a group's frames.
    exchange_link_weight: float = 0.33  # Of the links that an exchange of parts breaks or mends.

    # Photos. benchmarks/linking.py shows the errors that these give.
    name_evidence: float = 2.9  # What a name needs, lest its bearer is absent and someone else looks like them.
    excluding_evidence: float = 1.7  # To miss someone who asked to be left out is the worse mistake.


FITTED = Parameters()
LIVE = FITTED._replace(size_share=0, caution=1.2)  # A Linker asks for more, since it cannot take a merge back.
