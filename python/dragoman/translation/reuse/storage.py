"""An output and its record on disk, which change together."""

from __future__ import annotations

from itertools import count
from pathlib import Path

from dragoman._files import check_writable, copy_permissions, create_like, rename, replacing
from dragoman.errors import InputError
from dragoman.translation.reuse import record_path
from dragoman.translation.reuse.record import Origin, Record, digest, read_record


class StoredOutput:
    """What is there before an update, and the way to replace it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record_path = record_path(path)
        # Holds the next record while the output is replaced, so that a crash leaves a true one.
        self._pending_path = path.with_name(f"{self.record_path.name}.new")
        self.data = self._read()
        self.record = self._read_record()

    @property
    def is_as_written(self) -> bool:
        return bool(self.record and self.record.header.output == digest(self.data))

    @property
    def has_corrections(self) -> bool:
        """Whether the output or its record holds anything that a person wrote."""
        if not self.record:
            return False
        origins = {entry.origin for entry in [*self.record.entries, *self.record.retired]}
        has_edits = self.record.header.has_edits or not self.is_as_written
        return has_edits or not origins <= {Origin.MODEL, Origin.MEMORY}

    def backup_path(self) -> Path:
        """A free name, numbered as `cp --backup` does."""
        names = (self.path.with_name(f"{self.path.name}.~{number}~") for number in count(1))
        return next(name for name in names if not name.exists())

    def check_writable(self) -> None:
        check_writable(self.record_path)

    def replace(self, data: bytes, record: Record, backup: Path | None) -> None:
        if self._read() != self.data:
            raise InputError(f"{self.path} was changed during the update. Run it again.")
        if backup:
            create_like(backup, self.path)
            _write(backup, self.data)
        with replacing(self._pending_path) as temporary:
            if self.path.exists():  # The record holds corrections, which are as private.
                copy_permissions(self.path, temporary)
            temporary.write_bytes(str(record).encode())
        if data != self.data or not self.path.exists():
            _write(self.path, data)
        rename(self._pending_path, self.record_path)

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _read_record(self) -> Record | None:
        if self._pending_path.exists():
            pending = read_record(self._pending_path)
            if pending.header.output == digest(self.data):
                rename(self._pending_path, self.record_path)
        return read_record(self.record_path) if self.record_path.exists() else None


def _write(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)
