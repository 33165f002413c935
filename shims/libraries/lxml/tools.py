"""lxml's parsers, XPath expressions, stylesheets and schemas forget what they were made from."""

from __future__ import annotations

import copy
import gc
import io
import os
import re
from typing import Any, Iterator
from urllib.parse import unquote

from lxml import etree

import shims
from shims import kit

from .functions import with_registered

shims.opens("lxml.etree:parse", "source")
shims.opens("lxml.objectify:parse", "f")
shims.refuse(etree.iterparse, "it is part of the way through its file. Keep the path, and parse it where it is used.")
for _cls in (etree.XPathElementEvaluator, etree.XPathDocumentEvaluator):
    shims.refuse(_cls, "lxml doesn't tell which document it has. Keep the document and an etree.XPath instead.")

# The attribute by which each of these elements names another file.
_LINKS = {f"{{http://www.w3.org/1999/XSL/Transform}}{name}": "href" for name in ("import", "include")}
_LINKS.update({f"{{http://relaxng.org/ns/structure/1.0}}{name}": "href" for name in ("externalRef", "include")})
_LINKS.update({f"{{http://www.w3.org/2001/XMLSchema}}{n}": "schemaLocation" for n in ("import", "include", "redefine")})
_DOCUMENT = re.compile(r"""\bdocument\(\s*['"]([^'"]+)['"]""")
_COMPUTED_DOCUMENT = re.compile(r"""(?<![\w:.-])document\((?!\s*(['"])[^'"]*\1\s*\))""")


def _copied(options: dict[str, Any]) -> dict[str, Any]:
    return {name: copy.copy(value) if type(value) in (dict, list) else value for name, value in sorted(options.items())}


def _made(cls: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return cls(*args, **options)


def _base(obj: object) -> Any:
    return next(cls for cls in type(obj).__mro__ if cls in _STAND_INS.values())


def _note_path(self: Any, path: Any, **options: Any) -> None:
    _base(self).__bases__[0].__init__(self, path, **options)
    self._given = (path if isinstance(path, bytes) else str(path),), _copied(options)


@shims.stand_in
class XPath(etree.XPath):
    _given: Any = None
    __init__ = _note_path


@shims.stand_in
class ETXPath(etree.ETXPath, XPath):
    _given: Any = None
    __init__ = _note_path


@shims.recipe(XPath)
@shims.recipe(ETXPath)
def _reduce_path(path: Any) -> Any:
    args, options = kit.require(path._given)
    return _made, (_base(path), args, with_registered(options, args[0], prefixes=_base(path) is XPath))


def _parser_class(native: Any) -> Any:
    class Parser(native):
        __doc__ = native.__doc__
        _given: Any = None
        _is_fed = False

        def __init__(self, **options: Any) -> None:
            native.__init__(self, **options)
            self._given = _copied(options)

        def feed(self, data: Any) -> Any:
            self._is_fed = True
            return native.feed(self, data)

        def close(self) -> Any:
            self._is_fed = False
            return native.close(self)

        def copy(self) -> Any:
            twin = native.copy(self)
            twin._given = self._given
            return twin

    Parser.__name__ = Parser.__qualname__ = native.__name__
    return shims.stand_in(Parser)


XMLParser, HTMLParser = _parser_class(etree.XMLParser), _parser_class(etree.HTMLParser)


def _special_parser(name: str, base: Any) -> Any:
    """These must remain subclasses of the public `XMLParser` and `HTMLParser`."""
    cls: Any = shims.stand_in(type(name, (getattr(etree, name), base), {"__module__": __name__}))
    shims.refuse(cls, "lxml doesn't tell its options. Create it where it is used.")
    return cls


XMLPullParser = _special_parser("XMLPullParser", XMLParser)
HTMLPullParser = _special_parser("HTMLPullParser", HTMLParser)
ETCompatXMLParser = _special_parser("ETCompatXMLParser", XMLParser)


def _resolvers(parser: Any) -> list[Any]:
    return [resolver for held in gc.get_referents(parser.resolvers) if type(held) is set for resolver in held]


@shims.recipe(XMLParser)
@shims.recipe(HTMLParser)
def _reduce_parser(parser: Any) -> Any:
    if parser._is_fed:
        raise shims.ShimsError("it has been fed part of a document. Call close() first.")
    lookup = next((each for each in gc.get_referents(parser) if isinstance(each, etree.ElementClassLookup)), None)
    return _parser, (_base(parser), kit.require(parser._given), lookup, _resolvers(parser))


def _parser(cls: Any, options: dict[str, Any], lookup: Any, resolvers: list[Any]) -> Any:
    parser = cls(**options)
    parser.set_element_class_lookup(lookup)
    for resolver in resolvers:
        parser.resolvers.add(resolver)
    return parser


def _local(reference: str, base: str | None) -> str | None:
    """The path that a link leads to, unless it is remote."""
    reference, base = (re.sub("^file:(//)?", "", each or "") for each in (reference, base))
    if re.match(r"\w\w+:", reference) or (re.match(r"\w\w+:", base) and not os.path.isabs(reference)):
        return None
    path = os.path.abspath(os.path.join(os.path.dirname(base), reference))
    return path if os.path.exists(path) else unquote(path)


def _linked(root: Any, seen: set[str]) -> Iterator[shims.File | None]:
    """The local files that a stylesheet or schema includes, or names in `document()`."""
    for element in root.iter("*"):
        if any(map(_COMPUTED_DOCUMENT.search, element.values())):
            raise shims.ShimsError("it computes the name that it gives to document(). Make it where it is used.")
        included = element.get(_LINKS.get(element.tag, "_"))
        for reference in filter(None, [included, *_DOCUMENT.findall(" ".join(element.values()))]):
            if _resolvers(root.getroottree().parser):
                raise shims.ShimsError("its links go through a resolver. Make it where it is used.")
            path = _local(reference, element.base)
            if path is not None and path not in seen:
                seen.add(path)
                yield shims.File(path, live=reference != included) if os.path.isfile(path) else None
                if reference == included and os.path.isfile(path):
                    yield from _linked(etree.parse(path).getroot(), seen)


def _content(file: Any) -> tuple[bytes, str | None]:
    """What lxml is about to read, and its place."""
    if isinstance(file, (io.BytesIO, io.StringIO)) and not file.tell():
        data = file.getvalue()
        return data.encode() if isinstance(data, str) else data, None
    path = file.name if isinstance(file, (io.BufferedReader, io.TextIOWrapper)) and not file.tell() else file
    if not isinstance(path, (str, bytes, os.PathLike)) or not os.path.isfile(path):
        raise shims.ShimsError("its source can't be read again. Give it a local path, or a parsed tree.")
    with open(path, "rb") as opened:
        return opened.read(), os.path.abspath(os.fsdecode(path))


def _source(document: Any, file: Any) -> tuple[bytes, str | None, list[shims.File | None]]:
    """Its markup as it is now, the place that its links start from if it has any, and their files."""
    if document is None:
        data, url = _content(file)
        document = etree.fromstring(data, base_url=url)
    root = document.getroot() if isinstance(document, etree._ElementTree) else document
    linked = list(_linked(root, set()))
    url = root.getroottree().docinfo.URL
    local = _local(url or "source", None)
    if local:
        url = local if linked else None
    return etree.tostring(root, with_tail=False), url, linked


def _note_schema(self: Any, etree: Any = None, *, file: Any = None, **options: Any) -> None:
    source = kit.attempt(lambda: _source(etree, file))
    _base(self).__bases__[0].__init__(self, etree, file=file, **options)
    self._given = source, _copied(options)


@shims.stand_in
class XMLSchema(etree.XMLSchema):
    _given: Any = None
    __init__ = _note_schema


@shims.stand_in
class RelaxNG(etree.RelaxNG):
    _given: Any = None
    __init__ = _note_schema


@shims.stand_in
class XSLT(etree.XSLT):
    _given: Any = None

    def __init__(self, xslt_input: Any, **options: Any) -> None:
        super().__init__(xslt_input, **options)
        self._given = kit.attempt(lambda: _source(xslt_input, None)), _copied(options)


@shims.recipe(XMLSchema)
@shims.recipe(RelaxNG)
@shims.recipe(XSLT)
def _reduce_compiled(compiled: Any) -> Any:
    source, options = kit.require(compiled._given)
    markup, url, linked = kit.require(source)
    if _base(compiled) is XSLT:
        options = with_registered(options, None if linked else markup, prefixes=False)
    return _compiled, (_base(compiled), markup, url, linked, options)


def _compiled(cls: Any, markup: bytes, url: str | None, linked: list[shims.File | None], options: Any) -> Any:
    compiled = cls(etree.fromstring(markup, etree.XMLParser(huge_tree=True), base_url=url), **options)
    if not kit.same_content(kit.require(compiled._given[0])[2], linked):
        raise shims.ShimsError(f"the links in {url} lead to other files here. Keep them where they were.")
    return compiled


for _cls in (XMLSchema, RelaxNG, XSLT):
    shims.noise(_cls, "where its links start from; their files count", "url", unless=())


@shims.stand_in
class DTD(etree.DTD):
    _given: Any = None

    def __init__(self, file: Any = None, **options: Any) -> None:
        self._given = kit.attempt(lambda: _content(file)[0])
        super().__init__(file, **options)


@shims.recipe(DTD)
def _reduce_dtd(dtd: Any) -> Any:
    if re.search(rb"<!ENTITY\s+%\s+\S+\s+(SYSTEM|PUBLIC)", kit.require(dtd._given)):
        raise shims.ShimsError("it includes other files. Keep its path, and load it where it is used.")
    return _dtd, (dtd._given,)


def _dtd(markup: bytes) -> Any:
    return DTD(io.BytesIO(markup))


@shims.recipe(etree.XSLTAccessControl)
def _reduce_access(access: Any) -> Any:
    return _made, (etree.XSLTAccessControl, (), access.options)


@shims.recipe("lxml.isoschematron:Schematron", unless_getstate=True)
def _reduce_schematron(schema: Any) -> Any:
    report = schema._validation_report  # the result of an XSLT, which doesn't pickle as such
    plain = None if report is None else etree.ElementTree(report.getroot())
    return _schematron, (type(schema),), {**kit.attributes(schema), "_validation_report": plain}


def _schematron(cls: type) -> Any:
    return kit.construct(cls, etree._Validator)


shims.identity("lxml.isoschematron:Schematron", unless_getstate=True)(lambda schema: kit.attributes(schema))
shims.noise("lxml.isoschematron:Schematron", "of the last document", "_validation_report", unless=["validation_report"])


@shims.recipe("lxml.builder:ElementMaker")
def _reduce_maker(maker: Any) -> Any:
    """Its own pickle has the closures that its constructor adds to the typemap. No attribute tells its options."""
    if type(maker).__dictoffset__:  # a subclass, or a build of lxml in which this class is plain Python
        return NotImplemented
    make, namespace, nsmap, typemap = maker.__reduce__()[2][:4]
    given = {kind: add for kind, add in typemap.items() if getattr(add, "__module__", None) != "lxml.builder"}
    if isinstance(getattr(make, "__self__", None), (etree.XMLParser, etree.HTMLParser)):
        make = kit.Built(getattr, make.__self__, make.__name__)  # cloudpickle can't name a native method
    return kit.Direct(type(maker), (given, namespace and namespace[1:-1], nsmap, make))


# By the class of lxml that each stands for.
_STAND_INS = {cls.__bases__[0]: cls for cls in (XPath, ETXPath, XMLParser, HTMLParser, XMLSchema, RelaxNG, XSLT, DTD)}

# What lxml makes by itself, such as a tree's parser, must remain an instance of the public name. `isinstance` asks an
# object for its `__class__`. A metaclass could answer too, but would conflict with that of a user's subclass.
_as_stand_in = property(lambda obj: _STAND_INS.get(type(obj), type(obj)), vars(object)["__class__"].__set__)
for _cls in _STAND_INS:
    kit.put(_cls, "__class__", _as_stand_in, sealed=True)
