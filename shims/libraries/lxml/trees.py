"""lxml's elements and trees. An element leads to its whole document, so that travels and counts with it."""

from __future__ import annotations

import contextlib
import copy
import gc
import itertools
import sys
import weakref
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


def _indices(parent: Any) -> dict[int, tuple[int, Any]]:
    """The index of each child, by its id. The child is kept too: lxml makes a new object for it once none is left."""
    return {id(child): (index, child) for index, child in enumerate(_Element.iterchildren(parent))}


def _index(parent: Any, child: Any) -> int:
    """lxml's own `index` counts the earlier children anew for each child."""
    index, _ = kit.once(_indices, parent)[id(child)]
    return index


def _is_in_document(element: Any, root: Any) -> bool:
    top = [element, *_Element.iterancestors(element)][-1]
    return top is root or (root is not None and any(top is each for each in _tops(root)))


def _place(element: Any) -> list[int] | None:
    """Its index at each level from the top of its document, unless it is no longer in that."""
    place, root = [], _root(element)
    while (parent := element.getparent()) is not None:
        place.append(_index(parent, element))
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


def _html_node(node: Any) -> tuple[Any, ...]:
    """As `_node`, with None for an attribute that has no value. lxml reads `hidden` as `hidden=""`, but writes each."""
    tag, namespaces, items, *rest = _node(node)
    if isinstance(node.tag, str) and "" in node.values():
        start = etree.tostring(node, encoding="unicode", method="html").partition(">")[0]
        items = [(name, value if value or f' {name}=""' in start else None) for name, value in items]
    return (tag, namespaces, items, *rest)


def _is_html(root: Any) -> bool:
    return isinstance(root.getroottree().parser, etree.HTMLParser)


def _nodes_under(element: Any) -> list[Any]:
    return [(type(node), _node(node)) for node in element.iter()]


def _implied(root: Any) -> list[tuple[Any, ...]]:
    """The IDs and default attributes that come from a DTD in another file, which the markup doesn't show."""
    dtd = root.getroottree().docinfo.externalDTD
    if dtd is None:
        return []
    declared = {element.name: element.attributes() for element in dtd.elements()}
    found = []
    for number, node in enumerate(root.iter("*")):
        for attribute in declared.get(node.tag.rpartition("}")[2], ()):
            value = node.get(attribute.name)
            if value is not None and (attribute.type == "id" or attribute.name not in node.keys()):  # noqa: SIM118
                found.append((number, attribute.name, value))
    return found


def _described(root: Any) -> dict[str, Any]:
    tree, nodes = root.getroottree(), _walk(root)
    info, method = tree.docinfo, "html" if _is_html(root) else "xml"
    encoding = info.encoding or ("UTF-8" if method == "xml" else None)  # XML's default, which an XSLT's result omits
    implied = _implied(root)
    return {
        **({"implied": implied} if implied else {}),
        "nodes": list(map(_node, nodes)),
        "classes": list(map(type, nodes)),
        "markup": etree.tostring(tree, encoding="utf-8", method=method),  # has the prefixes, CDATA and DTD too
        "declaration": (method, encoding, *((info.xml_version, info.standalone) if method == "xml" else ())),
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
        parent = element.getparent()
        index = None if parent is None else _index(parent, element)
        fields = {"root": root, "parent": parent, "place": index, "nodes": _nodes_under(element)}
    return {**_attributes(element), **{f"document.{name}": value for name, value in fields.items()}}


def _attributes(element: Any) -> dict[str, Any]:
    return kit.attributes(element) if type(element).__dictoffset__ and not _is_objectified(element) else {}


def _is_objectified(element: Any) -> bool:
    return isinstance(element, getattr(sys.modules.get("lxml.objectify"), "ObjectifiedElement", ()))


_USE_THE_URL = ("URL", "base", "base_url", "make_links_absolute", "xinclude", "XSLT", "xslt", "XMLSchema", "RelaxNG")
shims.noise(_Element, "where it was read from", "document.URL", unless=_USE_THE_URL)
shims.noise(_Element, "how its source was laid out", "document.sourceline", unless=("sourceline", "error_log"))


def _reduce(element: Any) -> Any:
    root = _root(element)
    state = _attributes(element) or None
    if not _is_in_document(element, root):
        return (*_reduce_removed(element, root), state)
    if element is not root:
        listing = _listing_with(element, root)
        return _listed, (listing, listing.numbers[id(element)]), state
    wanted = _described(root)
    if "implied" in wanted:
        raise shims.ShimsError(
            "its DTD, in another file, gives it IDs or attributes. Pass its source, and parse it where it is used."
        )
    tree = root.getroottree()
    info, is_html = tree.docinfo, _is_html(root)
    lookup = next((each for each in gc.get_referents(tree.parser) if isinstance(each, etree.ElementClassLookup)), None)
    settings = is_html, _doctype(info), info.encoding, info.URL, lookup, [node.sourceline for node in _walk(root)]

    def markup() -> Any:
        return _markup(root)

    def nodes() -> Any:
        return list(map(_html_node, _walk(root))) if is_html else wanted["nodes"]

    # Parsing may move HTML's elements, and building can't make every name, character or DTD. So each way is tried.
    # A parser that is told the encoding may spell it in its own way, so the markup's own declaration is tried first.
    sources = (nodes, markup) if is_html else (markup, nodes)
    for source, is_declared in itertools.product(sources, (True, False)):
        with contextlib.suppress(etree.LxmlError, LookupError, TypeError, ValueError):
            arguments = source(), *settings, is_declared
            made = _described(_document(*arguments))
            if made == wanted:
                return _document, arguments, state
            # Writing HTML escapes the spaces in a link, and parsing it changes line ends.
            pairs = enumerate(zip(wanted["nodes"], made["nodes"]))
            corrections = {number: right for number, (right, node) in pairs if right != node}
            if corrections and _described(_document(*arguments, corrections)) == wanted:
                return _document, (*arguments, corrections), state
    raise shims.ShimsError("lxml can't build the same document again. Pass its source, and parse it where it is used.")


def _doctype(info: Any) -> str:
    """With the name that it was given, as in `<!DOCTYPE HTML>`. `info.doctype` has the root's instead."""
    name = info.internalDTD.name if info.internalDTD is not None else None
    return str(info.doctype.replace(f" {info.root_name}", f" {name}", 1) if name else info.doctype)


def _markup(root: Any) -> Any:
    tree = root.getroottree()
    info, tops = tree.docinfo, _tops(root)
    encoding = info.encoding or "utf-8"
    if not _is_html(root):
        # `standalone` is None for a document that has no declaration.
        has_declaration, standalone = info.standalone is not None, info.standalone or None
        return etree.tostring(tree, encoding=encoding, xml_declaration=has_declaration, standalone=standalone)
    if sum(isinstance(top.tag, str) for top in tops) == 1:
        return etree.tostring(tree, encoding=encoding, method="html")
    # What follows `</html>` is under a second root, which lxml doesn't write with the tree.
    text = "".join(etree.tostring(top, encoding="unicode", method="html") for top in tops)
    return (_doctype(info) + text).encode(encoding, "xmlcharrefreplace")


def _reduce_removed(element: Any, root: Any) -> tuple[Any, ...]:
    """One that was removed from the tree of ``root``, or a comment or instruction that was never in one."""
    parent = element.getparent()
    if parent is not None:
        return _child, (parent, _Element.index(parent, element))
    if root is None:
        return _lone, (_node(element),)
    twin = copy.deepcopy(element)  # the root of a document of its own
    # Only the root's namespaces can change an element that passes through it, so most documents needn't be copied.
    trial_root = copy.deepcopy(root) if root.nsmap else _Element.makeelement(root, "root")
    trial = _removed(trial_root, copy.deepcopy(twin))
    if _nodes_under(trial) != _nodes_under(element):
        raise shims.ShimsError("it isn't in the tree of its document. Put it into one, or use copy.deepcopy() of it.")
    return _removed, (root, twin)


def _child(parent: Any, index: int) -> Any:
    return _Element.__getitem__(parent, index)


def _removed(root: Any, element: Any) -> Any:
    _Element.append(root, element)
    _Element.remove(root, element)
    return element


def _lone(described: tuple[Any, ...]) -> Any:
    """A comment, entity or instruction, from a result of `_node`."""
    kind, _, name, text, tail, _ = described
    if kind == "<comment>":
        node = etree.Comment()
        node.text = text  # which may have `--` in HTML, unlike the argument of `Comment`
    elif kind == "<entity>":
        node = etree.Entity(name)
    else:
        node = etree.PI(name, text)
    node.tail = tail
    return node


for _cls in (_Element, etree._Comment, etree._Entity, etree._ProcessingInstruction, "lxml.html:HtmlMixin"):
    shims.recipe(_cls)(_reduce)


class _Listing:
    """The nodes that a document had at some moment. The elements in one pickle share it, and each names its number.

    To find each element by its place would take a search among its siblings, when pickling and again when loading.
    A listing lives as long as some pickler's memo holds it. The document may be edited meanwhile, so the numbers don't
    say where a node is: each pickler finds that out anew, in `_reduce_listing`.
    """

    def __init__(self, root: Any) -> None:
        self.root = root
        self.nodes = _walk(root)
        self.numbers = {id(node): number for number, node in enumerate(self.nodes)}


_listings: weakref.WeakValueDictionary[int, _Listing] = weakref.WeakValueDictionary()  # by the id of the root


def _listing_with(element: Any, root: Any) -> _Listing:
    listing = _listings.get(id(root))
    if listing is None or id(element) not in listing.numbers:
        listing = _listings[id(root)] = _Listing(root)
    return listing


@shims.recipe(_Listing)
def _reduce_listing(listing: _Listing) -> Any:
    now = _Listing(listing.root)
    return _nodes_at, (listing.root, [now.numbers.get(id(node)) for node in listing.nodes])


def _nodes_at(root: Any, positions: list[int | None]) -> list[Any]:
    """The copy of a listing. A position is None for a node that has left the document."""
    nodes = _walk(root)
    return [None if position is None else nodes[position] for position in positions]


def _listed(nodes: list[Any], number: int) -> Any:
    return nodes[number]


def _descendant(root: Any, place: list[int]) -> Any:
    """Stored pickles may find an element by a result of `_place`."""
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
    is_declared: bool = False,
    corrections: dict[int, tuple[Any, ...]] | None = None,
) -> Any:
    """From markup, or from a list of nodes. It loads no DTD and resolves no entity."""
    told = None if is_declared else encoding
    if is_html:
        parser = etree.HTMLParser(encoding=told, default_doctype=False, huge_tree=True)
    else:
        parser = etree.XMLParser(encoding=told, strip_cdata=False, resolve_entities=False, huge_tree=True)
    parser.set_element_class_lookup(lookup)
    root = etree.fromstring(source, parser) if isinstance(source, bytes) else _built(source, parser, doctype, encoding)
    if root is None:
        raise ValueError("the markup has no element")
    root.getroottree().docinfo.URL = url
    for number, (node, line) in enumerate(zip(_walk(root), lines)):
        if corrections and number in corrections:
            _correct(node, corrections[number])
        if node.sourceline != line:
            node.sourceline = min(line or 0, 0xFFFF)
    return root


def _correct(node: Any, described: tuple[Any, ...]) -> None:
    """Only what differs is assigned, as lxml takes fewer characters that way than its parser does."""
    _, _, items, text, tail, _ = described
    for name, value in items if isinstance(node.tag, str) else ():
        if node.get(name) != value:
            node.set(name, value)
    if node.text != text:
        node.text = text
    if node.tail != tail:
        node.tail = tail


def _built(nodes: list[tuple[Any, ...]], parser: Any, doctype: str, encoding: str | None) -> Any:
    root, before = None, []
    parents: list[list[Any]] = []  # each with the number of children that it still lacks
    for tag, namespaces, items, text, tail, children in nodes:
        while parents and not parents[-1][1]:
            parents.pop()
        if tag in _KINDS.values():
            node = _lone((tag, namespaces, items, text, tail, children))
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
                empty = etree.fromstring(f'{doctype}<html><meta charset="{encoding}"></html>'.encode(encoding), parser)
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


@shims.recipe(etree.ElementDefaultClassLookup)
def _reduce_default_lookup(lookup: Any) -> Any:
    """Its constructor takes None for a class of lxml's own."""
    classes = lookup.element_class, lookup.comment_class, lookup.pi_class, lookup.entity_class
    own = (_Element, etree._Comment, etree._ProcessingInstruction, etree._Entity)
    return kit.Direct(type(lookup), tuple(None if cls in own else cls for cls in classes))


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
shims.refuse(etree._XSLTResultTree, "a copy would be written without <xsl:output>. Hold str() of it instead.")


@shims.recipe(etree._Attrib)
def _reduce_attributes(attributes: Any) -> Any:
    """It is a view of its element."""
    return kit.Direct(getattr, (next(filter(etree.iselement, gc.get_referents(attributes))), "attrib"))


shims.recipe(etree.QName)(lambda name: kit.Direct(etree.QName, (name.text,)))
shims.identity(etree.QName)(lambda name: name.text)
