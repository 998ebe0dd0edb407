"""A file for HDF5 to write to. That library crashes the process when a write fails."""

import io
from typing import Any


class DeferringFile(io.FileIO):
    """A file that hides a failed write from the writer, and raises the error when it is closed."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        whole = memoryview(data).cast("B")
        left = whole
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0

    def __exit__(self, *raised: Any) -> None:
        self.close()
        if self.error:
            raise self.error
