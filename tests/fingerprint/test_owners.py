"""Noise that a shim declares on a base class doesn't hide anybody else's attribute of that name."""

LIBRARY = """
    class Reader:
        def __init__(self):
            self.calls = 0
    class CachingReader(Reader):
        def read(self, name):
            self.cache, self.log_file = {name: 1}, name
    class PlainReader(Reader):
        pass
    def mark(reader):
        reader._is_marked = True
"""
EXTENSION = """
    import lib
    class Counting(lib.Reader):
        def count(self):
            return self.calls + self._is_marked
    class Quiet(lib.CachingReader):
        pass
"""
SHIM = """
    import lib, shims
    shims.noise(lib.Reader, "filled by use", "calls", "cache", "*_file", "_memo", unless=())
    shims.noise(lib.Reader, "set by mark()", "_is_marked", unless=(), mark=True)
"""
SCRIPT = """
    import json, sys
    sys.path.insert(0, "site-packages")
    import shims.auto, lib, extension
    class Mine(lib.Reader):
        pass
    class Slotted(lib.Reader):
        __slots__ = ("cache",)
    class MyCaching(lib.CachingReader):
        pass
    shims.noise(lib.Reader, "my own note", "note")
    def counts(cls, name):
        first, second = cls(), cls()
        setattr(first, name, 1)
        setattr(second, name, 2)
        return shims.fingerprint(first) != shims.fingerprint(second)
    names = ("calls", "cache", "log_file", "words_file", "_memo", "_is_marked", "note")
    classes = (lib.CachingReader, lib.PlainReader, extension.Counting, extension.Quiet, Mine, Slotted, MyCaching)
    print(json.dumps({cls.__name__: [name for name in names if counts(cls, name)] for cls in classes}))
"""


def test_an_attribute_is_noise_only_in_the_classes_where_it_is_the_librarys(project):
    for name, source in {"lib": LIBRARY, "extension": EXTENSION, "lib_shim": SHIM}.items():
        project.write(f"site-packages/{name}.py", source)
    project.write("site-packages/lib_shim-1.dist-info/entry_points.txt", "[shims]\nlib = lib_shim\n")
    where_the_library_has_no_cache = ["cache", "log_file", "words_file", "_memo"]
    assert project.run(SCRIPT) == {
        "CachingReader": ["words_file", "_memo"],
        "Quiet": ["words_file", "_memo"],
        "MyCaching": ["words_file", "_memo"],
        "PlainReader": where_the_library_has_no_cache,
        "Mine": where_the_library_has_no_cache,
        "Slotted": where_the_library_has_no_cache,
        "Counting": ["calls", *where_the_library_has_no_cache, "_is_marked"],
    }
