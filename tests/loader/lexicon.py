"""A small file-backed library with its shim. Tests copy it into a project, where it notes each load in $LOADS."""

import os
import threading

import shims


class Native:
    def __init__(self, path):
        self.handle = Handle(path)

    def look_up(self, word):
        return self.handle.words.index(word)


class Handle:
    def __init__(self, path):
        self.lock = threading.Lock()  # so that it doesn't pickle
        with open(os.path.join(path, "words.txt") if os.path.isdir(path) else path, encoding="utf-8") as file:
            self.words = file.read().split()
        if "LOADS" in os.environ:
            with open(os.environ["LOADS"], "a") as log:
                log.write(f"{os.getpid()}\n")


@shims.stand_in
class Lexicon(Native):
    file = None
    handle = None
    offset = 0

    def __init__(self, path, offset=0):
        self.offset = offset
        self.load(path)

    def load(self, path):
        self.file = path if isinstance(path, shims.File) else shims.File(path)
        self.handle = Handle(self.file)

    def look_up(self, word):
        return super().look_up(word) + self.offset


@shims.recipe(Lexicon)
def _reduce(lexicon):
    return Lexicon, (lexicon.file, lexicon.offset)
