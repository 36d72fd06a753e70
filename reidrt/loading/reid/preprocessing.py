"""Choosing a model's preprocessing, and keeping what is known apart from what is assumed."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from reidrt import cache
from reidrt.backends import best_reader, choose_backend, place
from reidrt.errors import BackendUnavailableError, FileChangedError, InputError, ModelError, warn
from reidrt.images import PRESETS, Adjustment, Preprocess, as_preprocess
from reidrt.loading.network import ChosenPreprocessing, LoadedNetwork, Task
from reidrt.loading.options import Options
from reidrt.loading.reid.scaling import MIN_MODEL_BYTES, SCALINGS, Verdict, judge_scaling, scaled_like
from reidrt.loading.sources import ModelFile
from reidrt.scheduling import BackendOptions
from reidrt.specs import Network

# Preprocessing does not suit a quantised input that clips half of its values, or of whose range it uses an eighth.
_MIN_COVERED = 1 / 2
_MIN_USED = 1 / 8

_HOW_TO_SETTLE = (
    "Settle it with `preprocess` (--preprocess, or --mean, --std and --color), or measure it on your own footage with "
    "`reidrt calibrate --find-preprocess`."
)


def choose_preprocessing(file: ModelFile, options: Options, task: Task, network: Network | None) -> ChosenPreprocessing:
    """Take the argument, or else the file's own. Warn if that is only assumed, or does not suit the input.

    An assumed scaling is tested by running the network, if there is one.
    """
    argument = options.preprocess
    preprocessing = own_preprocessing(file)
    if argument is None or (isinstance(argument, Adjustment) and not argument.sets_scaling):
        if file.description.scaling_question:
            raise InputError(f"{file.name} {file.description.scaling_question}")
        if preprocessing.assumes_scaling and network and network.files.size_bytes() >= MIN_MODEL_BYTES:
            preprocessing = _tested(preprocessing, file, options, task, network)
    if isinstance(argument, Adjustment):
        assumed = preprocessing.assumed and not argument.sets_scaling
        why = preprocessing.reason if assumed else "it was set by flags"
        preprocessing = ChosenPreprocessing(argument.applied_to(preprocessing.preprocess), "argument", why, assumed)
    elif argument is not None:
        preprocessing = ChosenPreprocessing(as_preprocess(argument), "argument", "it was passed as `preprocess`")
    elif file.metadata and file.metadata.assumed is None:
        _check_old_export(file, preprocessing.preprocess)
    if not _warn_if_out_of_range(file, preprocessing.preprocess) and preprocessing.assumed:
        warn(f"The preprocessing of {file.name} is unknown: {preprocessing.reason}. {_HOW_TO_SETTLE}")
    return preprocessing


def own_preprocessing(file: ModelFile) -> ChosenPreprocessing:
    """Take the stored preprocessing, else what the file points to, else torchreid's."""
    description = file.description
    if file.metadata and file.metadata.assumed:
        stored = file.metadata.preprocess
        return ChosenPreprocessing(stored, "metadata", f"'{stored}' was assumed when it was exported", True, True)
    if file.metadata:
        return ChosenPreprocessing(file.metadata.preprocess, "metadata", "`export` stored it in the file")
    if found := description.evidence:
        return ChosenPreprocessing(found.preprocessing, found.source, found.reason, False, found.assumes_scaling)
    if description.lost_metadata:
        cause = f"it was exported with its preprocessing in {description.lost_metadata}, which is missing"
    elif description.has_unexplained_front:
        cause = "the graph changes its input in a way that points to no usual preprocessing"
    else:
        cause = "nothing in the file points to any"
    return ChosenPreprocessing(PRESETS["torchreid"], "default", f"{cause}, so 'torchreid' is assumed", True, True)


def _tested(
    preprocessing: ChosenPreprocessing, file: ModelFile, options: Options, task: Task, network: Network
) -> ChosenPreprocessing:
    """Keep an assumed scaling unless another does clearly better. Refuse where several do."""
    assumed = preprocessing.preprocess

    def judge(path: Path) -> Verdict:
        reader = best_reader(network.format, "cpu")[0]
        backend = reader or choose_backend(network.name, network.format, options.backend, options.device)
        settings = BackendOptions() if reader else options.for_backend()
        placement = place(backend, network.at(path), settings)
        return judge_scaling(LoadedNetwork(file, options, task, preprocessing, backend, placement))

    try:
        verdict = Verdict(*cache.cached_json(network.files, ("scaling", network.to_json(), asdict(assumed)), judge))
    except FileChangedError:
        raise
    except (ModelError, BackendUnavailableError):  # Whatever keeps it from running is said when it is started.
        return preprocessing
    if len(verdict.better) > 1:
        choices = " or ".join(f"'{name}' ({SCALINGS[name]})" for name in verdict.better)
        raise ModelError(
            f"{network.name} does not take the scaling that would be assumed: {verdict.why}. Its own may be "
            f"{choices}, which the figures do not tell apart. {_HOW_TO_SETTLE}"
        )
    if verdict.better:
        why = f"{verdict.why}; {assumed.color.upper()} is assumed"
        return ChosenPreprocessing(scaled_like(verdict.better[0], assumed), "measured", why)
    return preprocessing


def _check_old_export(file: ModelFile, stored: Preprocess) -> None:
    """Warn of an export that does not say whether its preprocessing was assumed, where its graph contradicts it."""
    found = file.description.evidence
    if found and stored == PRESETS["torchreid"] and not stored.scales_like(found.preprocessing):
        warn(f"{file.name} stores the preprocessing 'torchreid', but {found.reason}. {_HOW_TO_SETTLE}")


def _warn_if_out_of_range(file: ModelFile, preprocessing: Preprocess) -> bool:
    if not file.description.input_range:
        return False
    low, high = file.description.input_range
    ends = ((np.array([[0], [255]]) - preprocessing.mean) / preprocessing.std).ravel().tolist()
    fed_low = min(ends)
    fed_high = max(ends)
    covered = (min(high, fed_high) - max(low, fed_low)) / (fed_high - fed_low)
    if covered >= _MIN_COVERED and fed_high - fed_low >= _MIN_USED * (high - low):
        return False
    warn(
        f"The input of {file.name} is quantised for {low:.3g}..{high:.3g}, but the preprocessing "
        f"'{preprocessing}' gives {fed_low:.3g}..{fed_high:.3g}. Set `preprocess` to the model's own."
    )
    return True
