"""Computes one portion for the kernel, and sends its elements as they come."""

import array
import itertools
import time
from collections.abc import Iterator
from typing import Any

from npsnap._sources import encoding, wire
from npsnap._sources.calls import BadInput, Group, Output, Work
from npsnap._sources.failures import UnfitError
from npsnap._sources.fields import Layout
from npsnap._sources.records import Records
from npsnap._sources.seeding import Seeder

_MESSAGE_BYTES, _MESSAGE_S = 1 << 18, 0.05
# Seeding costs more than a small function. A helper that replaces another repeats at most so many.
_CALLS_FOR_A_SEED = 64
_ROW_OVERHEAD = 64


class PortionServer:
    def __init__(self, channel: wire.Channel, work: Work, layout: Layout, seeder: Seeder):
        self._channel, self._work, self._layout, self._seeder = channel, work, layout, seeder
        self._encode = encoding.encoder(layout.structure, may_round=layout.is_given)
        self._rows: list[Output] = []
        self._size, self._due = 0, 0.0
        self.cursor: wire.Cursor = (0, 0)

    def _keep(self, element: Any) -> tuple[encoding.Row, int]:
        if self._layout.one_each and self._work.has_yielded:
            self._work.has_yielded = False
            raise UnfitError(
                "The function has returned an iterator, and for the first inputs it returned one "
                "element. Make it yield for every input, or pass `output_signature`."
            )
        row: encoding.Row = []
        self._encode(element, row)
        return row, sum(map(len, row)) + _ROW_OVERHEAD * len(row)

    def serve(self, request: wire.Request) -> None:
        self._request, self.cursor = request, (request.calls, request.outputs)
        self._kind = self._work.inputs.kind(request.portion)
        work, inputs = self._work, self._work.inputs
        try:
            if isinstance(inputs, Records) and not work.function and inputs.is_table(request[0]):
                self._copy_columns(inputs)
            else:
                self._call_function()
        finally:
            self._flush()
        self._channel.send(wire.END, self.cursor)

    def _call_function(self) -> None:
        request, work = self._request, self._work
        first = request.calls - request.calls % _CALLS_FOR_A_SEED
        groups = itertools.islice(work.groups(request.portion), first, None)
        for call, group in enumerate(groups, first):
            if call % _CALLS_FOR_A_SEED == 0:
                self._seeder.seed(request.seed, request.salt, request.portion, call)
            if request.announces and call >= request.calls:
                self._announce(call, group)
            self._send(call, work.outputs(request.portion, group, self._keep))
            if self._layout.one_each and work.has_yielded:  # And has yielded nothing.
                self._keep(None)

    def _copy_columns(self, inputs: Records) -> None:
        from npsnap._sources.formats import tensors  # It needs pyarrow.

        portion, done = self._request.portion, 0
        for rows in inputs.table_rows(portion):
            first, done = done, done + len(rows.numbers)
            is_new = (first, 0) >= self.cursor
            if is_new and (columns := tensors.as_columns(rows.batch, self._layout.structure)):
                self._flush()
                self.cursor = done, 0
                self._send_rows(rows.numbers, columns)
                continue
            for call, record in enumerate(rows.records(), first):
                self._send(call, self._work.outputs(portion, [record], self._keep))

    def _announce(self, call: int, group: Group) -> None:
        self._flush()
        self.cursor = max(self.cursor, (call, 0))
        name = f"{'the batch from ' if len(group) > 1 else ''}{self._kind}{group[0][0]}"
        self._channel.send(wire.NEXT_INPUT, self.cursor, [wire.utf8(name)])

    def _send(self, call: int, outputs: Iterator[Output | BadInput]) -> None:
        for count, output in enumerate(outputs, 1):
            if (call, count) <= self.cursor:  # An earlier helper has sent it.
                continue
            if isinstance(output, BadInput):
                self._flush()
                name = self._work.inputs.name(self._request.portion, output.number)
                self.cursor = call, count
                body = [*wire.sized(wire.utf8(name)), wire.utf8(output.error)]
                self._channel.send(wire.BAD_INPUT, self.cursor, body)
                continue
            self._rows.append(output)
            self._size, self.cursor = self._size + output.size, (call, count)
            if self._size >= _MESSAGE_BYTES:
                self._flush()
        if self._rows and time.monotonic() >= self._due:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            numbers, rows, _ = zip(*self._rows, strict=True)
            self._rows, self._size, self._due = [], 0, time.monotonic() + _MESSAGE_S
            self._send_rows(numbers, list(map(b"".join, zip(*rows, strict=True))))

    def _send_rows(self, numbers: Any, columns: list[Any]) -> None:
        body = wire.rows_body(self._kind, array.array("q", numbers).tobytes(), columns)
        self._channel.send(wire.ROWS, self.cursor, body)
