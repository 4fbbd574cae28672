import click
from rich.filesize import decimal

from raypad import store
from raypad._cli.flags import command
from raypad._reporting import terminal


def build() -> click.Command:
    return command(store.StoreConfig, _run, argument="store")


def _run(config: store.StoreConfig) -> None:
    sizes = store.store(config)
    total = store.Size(
        part="total",
        files=sum(size.files for size in sizes),
        bytes=sum(size.bytes for size in sizes),
        unused_files=sum(size.unused_files for size in sizes),
        unused_bytes=sum(size.unused_bytes for size in sizes),
    )
    headers = ["", "files", "size", "removed" if config.prune else "unused", "of size"]
    terminal.table("Store", headers, [_row(size) for size in (*sizes, total)])
    if total.unused_files and not config.prune:
        terminal.line("Add --prune to remove what is unused.")


def _row(size: store.Size) -> list[str]:
    return [size.part, f"{size.files:,}", decimal(size.bytes), f"{size.unused_files:,}", decimal(size.unused_bytes)]
