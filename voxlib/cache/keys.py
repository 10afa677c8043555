"""Cache keys: digests of a computation's inputs, settings and code."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

from voxlib.cache.code import code_digest, is_code_modified
from voxlib.cache.fingerprints import Fingerprint, stat_file
from voxlib.cache.values import NotCacheableError, serialise


@dataclass(frozen=True)
class Key:
    """A digest, the modules whose code it covers, and the audio file if it is a clip's key."""

    digest: str
    modules: tuple[str, ...]
    file: Fingerprint | None = None

    def is_stale(self) -> bool:
        """Whether the code changed after import, or the file after it was hashed."""
        if self.file and stat_file(self.file.path) != self.file.status:
            return True
        return bool(self.modules) and is_code_modified(*self.modules)

    def derive_for_clip(self, file: Fingerprint, *parameters: float | None) -> Self:
        """The key of this computation on one clip of `file`. Much faster than `key_of`."""
        digest = hashlib.sha256(repr((self.digest, file.digest, parameters)).encode()).hexdigest()
        return type(self)(digest, self.modules, file)


def key_of(*parts: Any) -> Key | None:
    """Compute a cache key.

    Parameters
    ----------
    *parts
        The computation's function, inputs and settings. A part may be another key.

    Returns
    -------
    Key or None
        None if the result must not be cached: a part contains code from outside voxlib, or
        voxlib's code was modified after import.

    Examples
    --------
    >>> from voxlib.warping import warp
    >>> key_of(warp, 1) == key_of(warp, 1) != key_of(warp, 1.0), key_of(lambda x: x)
    (True, None)
    """
    try:
        serialised = serialise([part.digest if isinstance(part, Key) else part for part in parts])
    except NotCacheableError:
        return None
    inherited_modules = [part.modules for part in parts if isinstance(part, Key)]
    digest = hashlib.sha256(serialised.header)
    for buffer in serialised.buffers:
        digest.update(buffer.data)
    if serialised.modules:
        digest.update(code_digest(*sorted(serialised.modules)).encode())
    key = Key(digest.hexdigest(), tuple(sorted(serialised.modules.union(*inherited_modules))))
    return None if key.is_stale() else key
