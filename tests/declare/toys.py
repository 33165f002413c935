"""A class that forgets how it was made, and its declaration. A stored pickle names it."""

import mmap

import shims


class Lexicon:
    def __init__(self, language, words=None):
        self._index = mmap.mmap(-1, 4096)  # what won't pickle
        self._index.write(language.encode())
        if words:
            self.load(words)

    def add(self, word):
        self._index.write(word.encode())

    def load(self, path):
        with open(path, encoding="utf-8") as file:
            self.add(file.read())

    def mark(self, sign):
        self._index[-1] = ord(sign)

    def learn(self):
        self.add("?")

    def text(self):
        return self._index[:].replace(b"\0", b"").decode()


lexicons = shims.recorded(Lexicon)
lexicons.starts("__init__", files="words")
lexicons.adds("add")
lexicons.adds("load", files="path")
lexicons.sets("mark")
lexicons.refuses("it has learned. Add the words instead.", "learn")
lexicons.reads("text")
lexicons.rebuilds("_index")


def lexicon(*steps, language="en"):
    made = Lexicon(language)
    for name, *args in steps:
        getattr(made, name)(*args)
    return made
