"""Is a model right, does it agree with another, and what is in it."""

from reidrt.verification.api import VerifyReport, verify
from reidrt.verification.inspection import Inspection, inspect_model
from reidrt.verification.subject import baseline, with_batches
