"""From tracks to people.

The core takes tracklets and returns labels, and reads no file and runs no network. `tracklets` cuts and samples,
`appearance` and `continuity` weigh the evidence, and `clustering` joins, with `groups` and `conflicts`. `parameters`
has its fitted numbers. `Clusters` drives it for `link` and `find_people`, and `review` for a `Linker`.
"""

from reidrt.identity.clusters import Clusters, is_scrap
from reidrt.identity.known import Known, KnownSource, names_by, read_known
from reidrt.identity.linker import Linker
from reidrt.identity.linking import LinkResult, link
from reidrt.identity.options import LinkOptions
from reidrt.identity.people import STRETCH, Person, Visit, describe, time_in_view
from reidrt.identity.tracklets import UNBROKEN_CUTS, Cut, Place, TrackCutter, Tracklet
