"""A parser for the Universal Binary JSON that XGBoost writes. Typed arrays become NumPy arrays."""

from struct import Struct
from typing import Any

import numpy as np

_STRUCT_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_NUMBER_FORMATS = {ord(marker): Struct(f">{code}") for marker, code in _STRUCT_CODES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}


class _Parser:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.offset = 0

    def skip_marker(self, marker: bytes) -> bool:
        """Consume `marker` if it is the next byte, and return whether it was."""
        is_next = self.content[self.offset] == marker[0]
        self.offset += is_next
        return is_next

    def read_marker(self) -> int:
        self.offset += 1
        return self.content[self.offset - 1]

    def read_number(self, marker: int) -> Any:
        number_format = _NUMBER_FORMATS[marker]
        self.offset += number_format.size
        return number_format.unpack_from(self.content, self.offset - number_format.size)[0]

    def read_length(self) -> int:
        length = self.read_number(self.read_marker())
        if not isinstance(length, int) or not 0 <= length <= len(self.content) - self.offset:
            raise ValueError(f"the length {length} before byte {self.offset} is out of range")
        return length

    def read_string(self) -> str:
        length = self.read_length()
        self.offset += length
        return self.content[self.offset - length : self.offset].decode()

    def read_array(self) -> Any:
        if self.skip_marker(b"$"):
            dtype = _NUMBER_FORMATS[self.read_marker()].format
            if not self.skip_marker(b"#"):
                raise ValueError(f"the typed array at byte {self.offset} has no length")
            length = self.read_length()
            array = np.frombuffer(self.content, dtype, length, self.offset)
            self.offset += array.nbytes
            return array
        if self.skip_marker(b"#"):
            return [self.read_value() for _ in range(self.read_length())]
        items = []
        while not self.skip_marker(b"]"):
            items.append(self.read_value())
        return items

    def read_value(self) -> Any:
        marker = self.read_marker()
        if marker == ord("["):
            return self.read_array()
        if marker == ord("{"):
            members = {}
            while not self.skip_marker(b"}"):
                key = self.read_string()
                members[key] = self.read_value()
            return members
        if marker == ord("S"):
            return self.read_string()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self.read_number(marker)


def loads(content: bytes) -> Any:
    """Parse one document, like `json.loads`."""
    parser = _Parser(content)
    document = parser.read_value()
    if parser.offset != len(content):
        raise ValueError(f"there is trailing data at byte {parser.offset}")
    return document
