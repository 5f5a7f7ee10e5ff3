"""HPACK, left to a library, and arranged so that a block is coded once however often it travels."""

from collections.abc import Mapping
from functools import lru_cache

from hpack import Decoder, Encoder, HPACKError, NeverIndexedHeaderTuple

from harness.load.wire.base import ProtocolError

MOST_HEADER_BYTES = 2**20
_REMEMBERED_BLOCKS, _REMEMBERED_BYTES = 64, 1024


@lru_cache(maxsize=4)
def header_block(fields: tuple[tuple[str, str], ...]) -> bytes:
    """Without a dynamic table, it depends on no earlier block, nor on the server's settings."""
    encoder = Encoder()
    encoder.header_table_size = 0
    return encoder.encode([NeverIndexedHeaderTuple(*field) for field in fields], huffman=False)


def further_fields(fields: Mapping[str, str]) -> bytes:
    """To append to a block. It leaves out the table's size, which only a block's start may give."""
    never_indexed = [NeverIndexedHeaderTuple(*field) for field in fields.items()]
    return Encoder().encode(never_indexed, huffman=False)


class HeaderReader:
    """Once a server has dropped its dynamic table, as we ask, equal blocks mean equal fields."""

    def __init__(self) -> None:
        self._decoder = Decoder(MOST_HEADER_BYTES)
        self._known: dict[bytes, dict[bytes, bytes]] = {}

    def read(self, block: bytes) -> dict[bytes, bytes]:
        if (fields := self._known.get(block)) is not None:
            return fields
        try:
            fields = {f[0]: f[1] for f in self._decoder.decode(block, raw=True)}
        except (HPACKError, ValueError) as error:
            raise ProtocolError.because(
                "the reply's headers cannot be decoded", str(error)[:160]
            ) from None
        if self._decoder.header_table_size or len(self._known) >= _REMEMBERED_BLOCKS:
            self._known.clear()
        elif len(block) <= _REMEMBERED_BYTES:
            self._known[block] = fields
        return fields
