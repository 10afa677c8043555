"""The on-disk cache. Other packages read and write it only through `calls`: see docs/cache.md."""
