"""The networks that a checkpoint can hold, one file a family."""

from reidrt.checkpoints.families.deepsort import DEEPSORT
from reidrt.checkpoints.families.fastreid import FASTREID
from reidrt.checkpoints.families.hacnn import HACNN
from reidrt.checkpoints.families.lmbn import LMBN
from reidrt.checkpoints.families.mlfn import MLFN
from reidrt.checkpoints.families.mobilenet import MOBILENET
from reidrt.checkpoints.families.osnet import OSNET
from reidrt.checkpoints.families.resnet import RESNET
from reidrt.checkpoints.families.vit import CLIP_REID, TRANSREID

FAMILIES = (OSNET, RESNET, MOBILENET, FASTREID, LMBN, DEEPSORT, CLIP_REID, TRANSREID, MLFN, HACNN)
