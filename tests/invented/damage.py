"""What a power cut, an interrupted copy or a bad disk makes of a file's bytes."""


def _half(content):
    return content[: len(content) // 2]


DAMAGES = {
    "cut short": _half,
    "zeros": lambda content: _half(content).ljust(len(content), b"\0"),
    "one bit": lambda content: (
        _half(content) + bytes([content[len(content) // 2] ^ 1]) + content[len(content) // 2 + 1 :]
    ),
}
