"""sentencepiece opens its model in C++, where a step's record wouldn't see it."""

from .._openers import opens


def install() -> None:
    for name in ("LoadFromFile", "load_from_file"):  # `Load` and the constructor call the first
        opens(f"sentencepiece:SentencePieceProcessor.{name}", "filename", 1)
