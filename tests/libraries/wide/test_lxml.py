import io
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs

pytestmark = needs("lxml")
active = activated("lxml")
STORED = {
    "xpath": ("xpath('//n:b/text()', namespaces={'n': 'urn:n'})", "use(x)"),
    "parser": ("tool('XMLParser', remove_comments=True)", "use(x)"),
    "xslt": ("stylesheet()", "use(x)"),
    "dtd": ("dtd()", "use(x)"),
    "tree": ("xml().getroottree()", "use(x)"),
    "html": ("page('<p>one<br>two</p>')", "use(x)"),
    "corrected": ("page('<html><body><a href=é>one</a></body></html><script>two</script>')", "use(x)"),
    "removed": ("removed()[0]", "use(x)"),
    "children": ("list(xml())", "[use(each) for each in x]"),
    "comment": ("tool('Comment', 'alone')", "x.text"),
    "schematron": ("schematron()", "use(x)"),
}

XML = '<?style a?><!--top--><r xmlns:n="urn:n">\n<a k="v">1<!--c--></a>tail\n<n:b>2</n:b></r>'
XSL = '<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">{}</xsl:stylesheet>'
RULE = '<xsl:template match="/"><out>{}</out></xsl:template>'
XSD = '<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">{}</xs:schema>'


def tool(name, *args, **options):
    from lxml import etree

    return getattr(etree, name)(*args, **options)


def xml(text=XML, **options):
    return tool("XML", text, tool("XMLParser", **options))


def page(text):
    from lxml import html

    return html.fromstring(text)


def xpath(path="//a/text()", **options):
    return tool("XPath", path, **options)


def stylesheet(text="a", **options):
    return tool("XSLT", xml(XSL.format(RULE.format(text))), **options)


def including(text):
    Path("sheets").mkdir(exist_ok=True)
    Path("sheets/last.xsl").write_text(XSL.format(RULE.format(text)))
    Path("sheets/next.xsl").write_text(XSL.format('<xsl:include href="last.xsl"/>'))
    Path("first.xsl").write_text(XSL.format('<xsl:import href="sheets/next.xsl"/>'))
    return tool("XSLT", tool("parse", "first.xsl"))


def schema(name):
    Path("part.xsd").write_text(XSD.format(f'<xs:element name="{name}"/>'))
    Path("whole.xsd").write_text(XSD.format('<xs:include schemaLocation="part.xsd"/>'))
    return tool("XMLSchema", file="whole.xsd")


def dtd(name="r"):
    return tool("DTD", io.StringIO(f"<!ELEMENT {name} ANY>"))


def removed():
    root = xml()
    root.remove(first := root[0])
    return first


def schematron():
    from lxml.isoschematron import Schematron

    rules = '<pattern><rule context="r"><assert test="a">no a</assert></rule></pattern>'
    return Schematron(xml(f'<schema xmlns="http://purl.oclc.org/dsdl/schematron">{rules}</schema>'), store_report=True)


def use(obj):
    from lxml import etree

    if isinstance(obj, (etree.XMLParser, etree.HTMLParser)):
        obj = etree.fromstring(XML, obj)
    if isinstance(obj, etree._ElementTree):
        obj = obj.getroot()
    if not etree.iselement(obj):
        return obj(xml("<r/>")) if hasattr(obj, "validate") else str(obj(xml()))
    tree = obj.getroottree()
    nodes = [(type(node).__name__, node.text, node.tail, node.sourceline) for node in tree.iter()]
    return etree.tostring(obj), etree.tostring(tree), nodes, tree.docinfo.encoding


def test_without_shims_an_element_does_not_pickle(project):
    script = "import pickle, lxml.etree; pickle.dumps(lxml.etree.XML('<a/>'))"
    assert "TypeError" in project.python("-c", script, status=1).stderr


def test_tools_and_elements_count_and_travel():
    def html_parser():
        from lxml import html

        return html.HTMLParser()

    def edited():
        root = xml()
        root[0].text = ""
        tool("SubElement", root, "{urn:m}c", nsmap={None: "urn:m"}).append(tool("Element", "plain"))
        return root

    def rearranged():
        made = page("<div><p>one</p><table><tr><td>two</td></tr></table></div>")
        made[0].append(made[1])
        return made

    def built():
        from lxml.html import builder

        return builder.DIV(builder.P("one"))

    def relax(name):
        return tool(
            "RelaxNG", xml(f'<element name="{name}" xmlns="http://relaxng.org/ns/structure/1.0"><empty/></element>')
        )

    different = [
        lambda: xpath("//a/@k"),
        lambda: xpath("//n:b/text()", namespaces={"n": "urn:n"}),
        lambda: xpath("//n:b/text()", namespaces={"n": "urn:m"}),
        lambda: xpath("f()", extensions={(None, "f"): lambda context: 1}),
        lambda: xpath("f()", extensions={(None, "f"): lambda context: 2}),
        lambda: tool("ETXPath", "//{urn:n}b/text()"),
        lambda: tool("XMLParser"),
        lambda: tool("XMLParser", remove_comments=True),
        lambda: tool("XMLParser", remove_blank_text=True).copy(),
        lambda: tool("HTMLParser"),
        html_parser,
        stylesheet,
        lambda: stylesheet("b"),
        lambda: stylesheet(access_control=tool("XSLTAccessControl", read_file=False)),
        lambda: including("a"),
        lambda: including("b"),
        lambda: schema("r"),
        lambda: schema("s"),
        lambda: relax("r"),
        lambda: relax("s"),
        dtd,
        lambda: dtd("s"),
        xml,
        edited,
        lambda: xml()[0],
        lambda: xml()[1],
        lambda: xml(XML.replace("2", "3"))[0],
        lambda: xml().getprevious(),
        lambda: xml().getroottree(),
        lambda: xml("<r>a</r>"),
        lambda: xml("<r><![CDATA[a]]></r>", strip_cdata=False),
        lambda: xml('<!DOCTYPE r [<!ENTITY e "x">]><r>&e;</r>', resolve_entities=False),
        lambda: xml('<?xml version="1.0" encoding="ISO-8859-1" standalone="yes"?><r>é</r>'.encode("latin-1")),
        lambda: tool("HTML", "<p>one"),
        lambda: page("<p>one"),
        lambda: page("<!DOCTYPE html><!--a--><html><body><a @click=x :y=1>é</a><o:p></o:p><script>a<b</script>"),
        lambda: page("<form><input disabled name=a>\x0c\x01</form>"),
        lambda: page(b"<meta charset=latin-1><p>\xe9"),
        rearranged,
        built,
    ]
    check(xpath, use=use, different=different)


def test_elements_of_one_document_stay_in_one(active):
    root = xml()
    first, second, tree = copied([root[0], root[1], root.getroottree()])
    assert first.getnext() is second
    assert first.getparent() is tree.getroot()


def test_the_address_of_a_page_travels_and_counts_where_it_is_used(active):
    from lxml import html

    pages = [html.fromstring("<a href='b'>", base_url=f"https://{name}.example/") for name in "ab"]
    assert copied(pages[1]).base_url == "https://b.example/"
    assert len({shims.fingerprint(lambda each=each: each.text_content()) for each in pages}) == 1
    assert len({shims.fingerprint(lambda each=each: each.make_links_absolute()) for each in pages}) == 2


def test_a_stylesheet_counts_as_it_was_compiled(active):
    source = xml(XSL.format(RULE.format("a")))
    made = tool("XSLT", source)
    source[0][0].text = "b"
    assert (use(copied(made)), shims.fingerprint(made)) == (use(made), shims.fingerprint(stylesheet()))
    data = pickle.dumps(including("a"))
    including("b")
    with pytest.raises(shims.ShimsError, match=r"last\.xsl changed"):
        pickle.loads(data)


def test_objects_that_lxml_makes_remain_instances_of_its_classes(active):
    from lxml import etree, html

    assert all(isinstance(each, etree.XMLParser) for each in (etree.get_default_parser(), etree.XMLPullParser()))
    assert isinstance(etree.ETXPath("a"), etree.XPath)
    assert not isinstance(etree.HTMLParser(), (html.HTMLParser, etree.XMLParser))


def test_objectify_keeps_its_own_pickle_and_leaves_other_trees_alone(active):
    from lxml import objectify

    first, second = (objectify.fromstring(f"<r><a>{number}</a></r>") for number in (1, 2))
    assert copied(first).a == copied(first.getroottree()).getroot().a == 1
    assert shims.fingerprint(first.a) != shims.fingerprint(second.a)
    assert use(copied(xml().getroottree())) == use(xml())


def test_what_a_copy_could_not_follow_is_refused(active):
    parser = tool("XMLParser")
    parser.feed("<r/>")
    assert_refused(parser, "Call close")
    parser.close()
    assert use(copied(parser)) == use(parser)
    assert_refused(tool("iterparse", io.BytesIO(b"<r/>")), "part of the way")
    assert_refused(stylesheet('<xsl:copy-of select="document(/r/@file)"/>'), "computes the name")
    with pytest.raises(shims.ShimsError, match="xsl:output"):
        pickle.dumps(stylesheet()(xml()))


@pytest.mark.parametrize(
    ("parse", "source"),
    [
        (xml, b'<?xml version="1.0" encoding="utf-8"?><r>\xc3\xa9</r>'),
        (xml, b'<?xml version="1.0" encoding="iso-8859-1"?><r>\xe9</r>'),
        (xml, '<?xml version="1.0" encoding="utf-16"?><r>é</r>'.encode("utf-16")),
        (page, b"<html><meta charset=utf-8><p>\xc3\xa9"),
        (page, "<!DOCTYPE HTML><html><a href='é x'>one</a>"),
        (page, "<p><!-- a -- b ---><a href='a b'>one</a>"),
        (page, "<p hidden lang=''>one</p><p>two</p>"),
        (page, "<p>\x0c<a href='a b'>one</a>"),
        (page, "<html><body>one</body></html><!--c--><script>two</script>"),
    ],
)
def test_the_habits_of_real_documents_travel(active, parse, source):
    made = parse(source)
    twin = copied(made)
    assert use(twin) == use(made)
    assert tool("tostring", twin, method="html") == tool("tostring", made, method="html")
    assert twin.xpath("//text() | //@*") == made.xpath("//text() | //@*")
    assert shims.fingerprint(twin) == shims.fingerprint(made)


def test_what_is_outside_the_tree_travels(active):
    made = removed()
    root = made.getroottree().getroot()
    inner, twin, twin_root = copied([made[0], made, root])
    assert inner.getparent() is twin and twin.getparent() is None and twin.getroottree().getroot() is twin_root
    assert use(twin) == use(made)
    assert shims.fingerprint(twin) == shims.fingerprint(made) != shims.fingerprint(root)
    assert tool("tostring", copied(tool("Comment", "alone"))) == b"<!--alone-->"


def test_defaults_from_a_dtd_in_another_file_count_and_stop_a_copy(active):
    def parsed(default, **options):
        Path("r.dtd").write_text(f'<!ELEMENT r ANY><!ATTLIST r k CDATA "{default}">')
        return xml('<!DOCTYPE r SYSTEM "r.dtd"><r/>', load_dtd=True, **options)

    first, second = parsed("a"), parsed("b")
    assert (first.get("k"), second.get("k")) == ("a", "b")
    assert shims.fingerprint(first) != shims.fingerprint(second)
    with pytest.raises(shims.ShimsError, match="in another file"):
        pickle.dumps(first)
    assert copied(parsed("c", attribute_defaults=True)).get("k") == "c"


def answer_one(context):
    return "one"


def answer_two(context):
    return "two"


def test_registered_functions_count_and_travel(active):
    from shims._registry import declared

    def keys():
        settings = [each() for each in declared.settings if "lxml" in each.__module__]
        return [shims.fingerprint(each) for each in (*made, settings, xpath())]

    made = xpath("my:answer()"), stylesheet('<xsl:value-of xmlns:my="urn:my" select="my:answer()"/>')
    namespace = tool("FunctionNamespace", "urn:my")
    try:
        namespace.prefix, namespace["answer"] = "my", answer_one
        before, data = keys(), pickle.dumps(made)
        namespace["answer"] = answer_two
        assert [old == new for old, new in zip(before, keys())] == [False, False, False, True]
    finally:
        namespace.clear()
        del namespace.prefix
    path, sheet = pickle.loads(data)
    assert use(path) == "one" and "<out>one</out>" in use(sheet)


def test_the_tools_of_the_tutorial_travel(active):
    import cloudpickle
    from lxml import builder, etree
    from lxml.html import builder as html_builder

    maker = builder.ElementMaker(namespace="urn:n", nsmap={"n": "urn:n"})
    assert etree.tostring(copied(maker).a("one", k="v")) == b'<n:a xmlns:n="urn:n" k="v">one</n:a>'
    assert shims.fingerprint(copied(maker)) == shims.fingerprint(maker) != shims.fingerprint(builder.E)
    assert pickle.loads(cloudpickle.dumps(html_builder.P))("one").text_content() == "one"

    element, attributes = copied([first := xml()[0], first.attrib])
    attributes["k"] = "w"
    assert element.get("k") == "w"

    lookup = copied(etree.ElementDefaultClassLookup(comment=etree.CommentBase))
    assert (lookup.element_class, lookup.comment_class) == (etree._Element, etree.CommentBase)

    rules = schematron()
    before = shims.fingerprint(rules)
    assert rules.validate(xml()) and copied(rules).validate(xml())
    assert not copied(rules).validate(xml("<r/>"))
    assert shims.fingerprint(rules) == before


def test_a_subclass_travels(active):
    from lxml import etree

    class Tagged(etree.XPath):
        def __init__(self, tag):
            super().__init__("//a/text()")
            self.tag = tag

    assert_subclass_travels(Tagged, use)


def test_a_subclass_may_have_a_metaclass(active):
    from lxml import etree

    class Parser(etree.XMLParser, metaclass=type("Meta", (type,), {})):
        pass

    assert etree.fromstring("<a/>", Parser()).tag == "a"


def test_many_elements_travel_as_the_nodes_of_one_document(active):
    root = xml("<!--top--><r>" + "".join(f"<a n='{n}'><!--c--><b/></a>" for n in range(50)) + "</r>")
    nodes = [root.getprevious(), *root.iter()][::-1]
    copies = copied(nodes)
    assert copies == [copies[-2].getprevious(), *copies[-2].iter()][::-1]
    assert shims.fingerprint(copies) == shims.fingerprint(nodes)


def test_an_edit_counts_and_travels_while_an_earlier_pickler_is_alive(active):
    root = xml("<r><a/><b/><c/></r>")
    a, b, c = root
    earlier = pickle.Pickler(io.BytesIO())
    earlier.dump([a, b, c])
    root.remove(a)
    root.insert(0, c)
    assert [(each.tag, each.getparent().index(each)) for each in copied([b, c])] == [("b", 1), ("c", 0)]
    added = tool("SubElement", b, "d")
    assert [each.tag for each in copied([added, a, c])] == ["d", "a", "c"]
    assert shims.fingerprint([b, c]) == shims.fingerprint(list(xml("<r><c/><b><d/></b></r>"))[::-1])


def test_a_page_pickles_if_only_the_html_module_was_imported(project):
    script = "import shims.auto, pickle, lxml.html; page = lxml.html.fromstring('<p>a</p>')\n"
    script += "print(pickle.loads(pickle.dumps(page)).text, type(lxml.html.__spec__).__name__)"
    assert project.run(script) == "a ModuleSpec"


def test_an_element_that_was_removed_from_a_document_without_namespaces_travels(active):
    root = xml("<r><a k='v'>1<b xmlns='urn:n'/></a>tail<c/></r>")
    root.remove(first := root[0])
    assert use(copied(first)) == use(first)
