"""`voxlib cache`: show the cache's contents, or clear it."""

import click

from voxlib.cache.directory import CachedFile, delete_files, get_size_limit, list_cached_files
from voxlib.cli.common import format_count
from voxlib.errors import InputError
from voxlib.files import get_cache_directory


@click.command()
@click.option("--clear", is_flag=True, help="Delete everything that voxlib has written there.")
def cache(clear: bool) -> None:
    """Show the cache's location and size. All of it can be recomputed."""
    files = list_cached_files()
    if clear:
        delete_files(files)
        if remaining := list_cached_files():
            raise InputError(
                f"{_format_size(remaining)} could not be deleted, such as {remaining[0].path}. "
                "Stop any run that is using the cache, and check the directory's permissions."
            )
        click.echo(f"Deleted {_format_size(files)} from {get_cache_directory()}.")
        return
    click.echo(f"The cache is {get_cache_directory()}.")
    for kind in dict.fromkeys(file.kind for file in files):
        click.echo(f"  {kind}: {_format_size([file for file in files if file.kind == kind])}")
    limit_gb = get_size_limit() / 1e9
    click.echo(f"It holds {_format_size(files)}. VOXLIB_CACHE_GB limits it to {limit_gb:g} GB.")


def _format_size(files: list[CachedFile]) -> str:
    megabytes = sum(file.n_bytes for file in files) / 1e6
    return f"{megabytes:,.1f} MB in {format_count(len(files), 'file')}"
