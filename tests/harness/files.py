"""Looking into directories that running programs change meanwhile."""
import errno
import glob
import shutil
from pathlib import Path


def find(directory, pattern="**/*"):
    """As Path.glob, which fails if a directory goes while it looks."""
    names = glob.glob(pattern, root_dir=directory, recursive=True, include_hidden=True)
    return [Path(directory, name) for name in names]


def contents(paths):
    """The bytes of each that is a plain file, and still there."""
    found = {}
    for path in paths:
        try:
            if path.is_file():
                found[path] = path.read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def try_to_remove(directory):
    """Returns whether it is gone, which it may not be if files came or went meanwhile."""
    try:
        shutil.rmtree(directory)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
            raise
    return not directory.exists()
