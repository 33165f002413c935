"""lxml's elements and trees. An element leads to its whole document, so that travels and counts with it."""

from __future__ import annotations

import gc
import sys
from typing import Any

from lxml import etree

import shims
from shims import kit

_Element = etree._Element  # its methods, as objectify's classes give others to the same names
_KINDS = {etree.Comment: "<comment>", etree.Entity: "<entity>", etree.PI: "<instruction>"}


def _root(element: Any) -> Any:
    return _Element.getroottree(element).getroot()


def _tops(root: Any) -> list[Any]:
    """The root, among the comments and instructions that stand beside it."""
    return [*reversed(list(root.itersiblings(preceding=True))), root, *root.itersiblings()]


def _place(element: Any) -> list[int] | None:
    """Its index at each level from the top of its document, unless it is no longer in that."""
    place, root = [], _root(element)
    while (parent := element.getparent()) is not None:
        place.append(_Element.index(parent, element))
        element = parent
    top = [index for index, each in enumerate([] if root is None else _tops(root)) if each is element]
    return top + place[::-1] if top else None


def _walk(root: Any) -> list[Any]:
    return [node for top in _tops(root) for node in top.iter()]


def _node(node: Any) -> tuple[Any, ...]:
    """Its tag, namespaces, attributes, text, tail and number of children."""
    if isinstance(node.tag, str):
        return node.tag, node.nsmap, node.items(), node.text, node.tail, _Element.__len__(node)
    name = node.name if node.tag is etree.Entity else getattr(node, "target", None)
    return _KINDS[node.tag], {}, name, node.text, node.tail, 0


def _is_html(root: Any) -> bool:
    return isinstance(root.getroottree().parser, etree.HTMLParser)


def _described(root: Any) -> dict[str, Any]:
    tree, nodes = root.getroottree(), _walk(root)
    info, method = tree.docinfo, "html" if _is_html(root) else "xml"
    return {
        "nodes": list(map(_node, nodes)),
        "classes": list(map(type, nodes)),
        "markup": etree.tostring(tree, encoding="utf-8", method=method),  # has the prefixes, CDATA and DTD too
        "declaration": (method, info.encoding, *((info.xml_version, info.standalone) if method == "xml" else ())),
    }


@shims.identity(_Element)
def _identity(element: Any) -> dict[str, Any]:
    root, place = _root(element), _place(element)
    if element is root:
        lines = [node.sourceline for node in _walk(root)]
        fields = {**_described(root), "sourceline": lines, "URL": root.getroottree().docinfo.URL}
    elif place is not None:
        fields = {"root": root, "place": place}
    else:
        nodes = [(type(node), _node(node)) for node in element.iter()]
        parent = element.getparent()
        index = None if parent is None else _Element.index(parent, element)
        fields = {"root": root, "parent": parent, "place": index, "nodes": nodes}
    return {**_attributes(element), **{f"document.{name}": value for name, value in fields.items()}}


def _attributes(element: Any) -> dict[str, Any]:
    return kit.attributes(element) if type(element).__dictoffset__ and not _is_objectified(element) else {}


def _is_objectified(element: Any) -> bool:
    return isinstance(element, getattr(sys.modules.get("lxml.objectify"), "ObjectifiedElement", ()))


_USE_THE_URL = ("URL", "base", "base_url", "make_links_absolute", "xinclude", "XSLT", "xslt", "XMLSchema", "RelaxNG")
shims.noise(_Element, "where it was read from", "document.URL", unless=_USE_THE_URL)
shims.noise(_Element, "how its source was laid out", "document.sourceline", unless=("sourceline", "error_log"))


def _reduce(element: Any) -> Any:
    root, place = _root(element), _place(element)
    if place is None:
        raise shims.ShimsError("it isn't in the tree of its document. Put it into one, or use copy.deepcopy() of it.")
    if element is not root:  # the elements of one pickle share their root
        return _descendant, (root, place), _attributes(element) or None
    tree, wanted = root.getroottree(), _described(root)
    info, is_html = tree.docinfo, _is_html(root)
    lookup = next((each for each in gc.get_referents(tree.parser) if isinstance(each, etree.ElementClassLookup)), None)
    lines = [node.sourceline for node in _walk(root)]
    # `standalone` is None for a document that has no declaration.
    declared = (
        {} if is_html else {"xml_declaration": info.standalone is not None, "standalone": info.standalone or None}
    )

    def markup() -> Any:
        return etree.tostring(tree, encoding=info.encoding or "utf-8", method=wanted["declaration"][0], **declared)

    def nodes() -> Any:
        return wanted["nodes"]

    # Parsing may move HTML's elements, and building can't make every name, character or DTD. So each way is tried.
    sources = (nodes, markup) if is_html else (markup, nodes)
    for source in sources:
        try:
            arguments = source(), is_html, info.doctype, info.encoding, info.URL, lookup, lines
            if _described(_document(*arguments)) == wanted:
                return _document, arguments, _attributes(element) or None
        except (etree.LxmlError, LookupError, TypeError, ValueError):
            continue
    raise shims.ShimsError("lxml can't build the same document again. Pass its source, and parse it where it is used.")


for _cls in (_Element, etree._Comment, etree._Entity, etree._ProcessingInstruction, "lxml.html:HtmlMixin"):
    shims.recipe(_cls)(_reduce)


def _descendant(root: Any, place: list[int]) -> Any:
    element = _tops(root)[place[0]]
    for index in place[1:]:
        element = _Element.__getitem__(element, index)
    return element


def _document(
    source: Any,
    is_html: bool,
    doctype: str,
    encoding: str | None,
    url: str | None,
    lookup: Any,
    lines: list[int | None],
) -> Any:
    """From markup, or from a list of nodes. It loads no DTD and resolves no entity."""
    if is_html:
        parser = etree.HTMLParser(encoding=encoding, default_doctype=False, huge_tree=True)
    else:
        parser = etree.XMLParser(encoding=encoding, strip_cdata=False, resolve_entities=False, huge_tree=True)
    parser.set_element_class_lookup(lookup)
    root = etree.fromstring(source, parser) if isinstance(source, bytes) else _built(source, parser, doctype, encoding)
    root.getroottree().docinfo.URL = url
    for node, line in zip(_walk(root), lines):
        if node.sourceline != line:
            node.sourceline = min(line or 0, 0xFFFF)
    return root


def _built(nodes: list[tuple[Any, ...]], parser: Any, doctype: str, encoding: str | None) -> Any:
    root, before = None, []
    parents: list[list[Any]] = []  # each with the number of children that it still lacks
    for tag, namespaces, items, text, tail, children in nodes:
        while parents and not parents[-1][1]:
            parents.pop()
        if tag in _KINDS.values():
            kinds = {"<comment>": (etree.Comment, text), "<entity>": (etree.Entity, items)}
            make, *args = kinds.get(tag, (etree.PI, items, text))
            node = make(*args)
            node.tail = tail
            if parents:
                parents[-1][0].append(node)
            elif root is None:
                before.append(node)
            else:
                _tops(root)[-1].addnext(node)
        else:
            if parents:
                node = etree.SubElement(parents[-1][0], tag, nsmap=namespaces)
            elif isinstance(parser, etree.HTMLParser) and encoding:  # only parsing sets a document's encoding
                empty = etree.fromstring(f"{doctype}<html></html>".encode(encoding), parser)
                empty.clear()
                empty.tag, tree = tag, empty.getroottree()
                del empty  # its class was chosen for the old tag
                node = root = tree.getroot()
            else:
                node = root = parser.makeelement(tag, nsmap=namespaces)
            for name, value in items:
                node.set(name, value)
            node.text, node.tail = text, tail
        if parents:
            parents[-1][1] -= 1
        parents.append([node, children])
    for node in before:
        root.addprevious(node)  # type: ignore[union-attr]
    return root


@shims.recipe("lxml.html:HtmlElementClassLookup")
def _reduce_lookup(lookup: Any) -> Any:
    if lookup.fallback is not None:
        raise shims.ShimsError("it has a fallback, which lxml can't copy. Make the parser where it is used.")
    return _lookup, (type(lookup),), kit.state(lookup)


def _lookup(cls: type) -> Any:
    return kit.construct(cls, etree.CustomElementClassLookup)


@shims.identity(etree._ElementTree)
def _tree_identity(tree: Any) -> dict[str, Any]:
    output = bytes(tree) if isinstance(tree, etree._XSLTResultTree) else None  # which follows <xsl:output>
    return {**kit.attributes(tree), "<root>": tree.getroot(), "<output>": output}


def _reduce_tree(tree: Any) -> Any:
    root = tree.getroot()
    return NotImplemented if _is_objectified(root) else (_tree, (root,))


def _tree(root: Any) -> Any:
    return etree.ElementTree(root)


def _declare_trees() -> None:
    shims.recipe(etree._ElementTree)(_reduce_tree)


_declare_trees()
# objectify registers a reducer for all trees, whose copies are then made of its own classes.
kit.when_imported("lxml.objectify", _declare_trees)
shims.recipe(etree.QName)(lambda name: kit.Direct(etree.QName, (name.text,)))
shims.identity(etree.QName)(lambda name: name.text)
