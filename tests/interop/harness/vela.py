"""Arm's compiler for the Ethos-U."""

from ethosu.vela import vela

from harness.circle_file import CircleFile

ACCELERATORS = {"ethos-u55": "ethos-u55-128", "ethos-u85": "ethos-u85-256"}
WHOLE = {"CUSTOM ethos-u": 1}


def compiled_by_vela(path, target):
    """The counts of the operators in Vela's result, or None if it fails."""
    try:
        status = vela.main([str(path), "--accelerator-config", ACCELERATORS[target], "--output-dir", str(path.parent)])
    except RuntimeError:
        return None
    return None if status else CircleFile(path.with_stem(path.stem + "_vela")).operator_counts()
