"""The few numbers that linking depends on. benchmarks/linking.py scores them, and docs/linking.md says how."""

from __future__ import annotations

from typing import NamedTuple


class Settings(NamedTuple):
    """Distances are in units of the distance of strangers, which the footage itself shows, so they suit any model.

    Attributes:
        percentile: The distance of strangers is this percentile over the pairs that share a frame.
        overlap: The IoU with another box at which a track may have jumped to that person.
        threshold: Two groups of pieces this near are one person.
        same_track_bonus: What is taken off the distance where the tracker went straight from one to the other.
        motion_bonus: The most that is taken off where one starts just where the other was heading.
        doubt: What is added to the bonuses for a group with one crop, whose mean says little. It falls with more.
        memory_frames: How long motion says anything.
        max_speed: Box heights a frame, beyond which two pieces are two people.
        gap_cost: What is added for a long time out of sight, after which there are more people to mistake one for.
        camera_threshold: The threshold between cameras.
        centred_threshold: The same as a plain cosine distance, once each camera's mean has been taken out.
        live_percentile, live_threshold: The Linker's, which compares single pieces with people.
        live_familiarity: What the Linker takes off for each e-fold of a person's crops, so that a stray second id for
            someone does not win them.
        live_clear_bonus: What it takes off besides for staying, where a track has gone on with nobody near it.
    """

    overlap: float = 0.2
    threshold: float = 0.85
    same_track_bonus: float = 0.1
    motion_bonus: float = 0.2
    doubt: float = 0.5
    memory_frames: int = 20
    max_speed: float = 0.15
    percentile: float = 10
    gap_cost: float = 0.2
    camera_threshold: float = 0.7
    centred_threshold: float = 0.6
    live_percentile: float = 50
    live_threshold: float = 0.5
    live_familiarity: float = 0.01
    live_clear_bonus: float = 0.1


DEFAULTS = Settings()
