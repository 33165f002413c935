import copy
import os
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs

pytestmark = needs("pymupdf")
active = activated("pymupdf")
STORED = {"page": ("document()[1]", "x.get_text()")}


def write(text="fox", name="a.pdf", **options):
    import pymupdf

    with pymupdf.open() as written:
        written.new_page().insert_text((50, 50), text)
        written.new_page().insert_text((50, 50), "turned")
        written[1].set_rotation(90)
        written.save(name, no_new_id=True, **options)
    return name


def document(text="fox"):
    import pymupdf

    return pymupdf.open(write(text))


def in_memory():
    import pymupdf

    return pymupdf.open("pdf", Path(write("cat")).read_bytes())


def flowing(width=None, **options):
    import pymupdf

    Path("a.txt").write_text("the fox runs " * 20)
    made = pymupdf.open(Path("a.txt"), **options)
    if width:
        made.layout(pymupdf.Rect(0, 0, width, 300))
    return made


def texts(obj):
    return [page.get_text() for page in ([obj] if hasattr(obj, "get_text") else obj)]


def test_without_shims_a_document_does_not_pickle(project):
    code = "import pymupdf, pickle; pickle.dumps(pymupdf.open())"
    assert "pickle" in project.python("-c", code, status=1).stderr.splitlines()[-1]


def test_documents_and_pages_count_by_their_content_and_layout_and_travel():
    others = [lambda: document("dog"), in_memory, lambda: document()[0], lambda: document()[1]]
    others += [flowing, lambda: flowing(150), lambda: flowing(width=None, rect=(0, 0, 200, 200), fontsize=20)]
    check(document, use=texts, different=others)


def test_reading_and_saving_are_no_edits(active):
    opened = document()
    key = shims.fingerprint(opened)
    texts(opened)
    assert opened.is_dirty and shims.fingerprint(opened) == key
    opened.tobytes()
    assert shims.fingerprint(opened) == key


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        lambda opened: opened[0].insert_text((9, 9), "more"),
        lambda opened: opened[1].set_rotation(0),
        lambda opened: opened.delete_page(0),
        lambda opened: opened.xref_set_key(-1, "Mark", "1"),
        lambda opened: opened.update_stream(opened[0].get_contents()[0], b" "),
    ],
)
def test_an_edited_document_is_refused(active, edit, is_saved):
    opened = document()
    edit(opened)
    if is_saved:
        opened.save("b.pdf")
    assert_refused(opened, "differs from its file")
    assert copy.copy(opened).this is opened.this


def test_a_new_closed_or_replaced_document_is_refused(active):
    import pymupdf

    assert_refused(pymupdf.open(), "built in memory")
    opened = document()
    page = opened[0]
    os.replace(write("dog", "b.pdf"), "a.pdf")
    assert_refused(opened, "changed or was removed")
    opened.close()
    assert_refused(opened, "closed")
    assert_refused(page, "closed")


def test_a_password_travels_and_only_whether_it_was_right_counts(active):
    import pymupdf

    write(encryption=pymupdf.PDF_ENCRYPT_AES_256, user_pw="right", owner_pw="owner")
    each = [pymupdf.open("a.pdf") for _ in range(3)]
    for opened, password in zip(each, ("right", "wrong", "false")):
        opened.authenticate(password=password)
    assert texts(copied(each[0])) == texts(each[0]) and copied(each[1]).is_encrypted
    assert shims.fingerprint(each[0]) != shims.fingerprint(each[1]) == shims.fingerprint(each[2])


def test_a_layer_that_was_switched_off_counts_and_travels(active):
    import pymupdf

    with pymupdf.open() as written:
        written.new_page().insert_text((50, 50), "fox", oc=written.add_ocg("words"))
        written.save("a.pdf")
    shown, hidden = pymupdf.open("a.pdf"), pymupdf.open("a.pdf")
    hidden.set_layer_ui_config(0, action=2)
    assert texts(copied(hidden)) == texts(hidden) != texts(shown)
    assert shims.fingerprint(hidden) != shims.fingerprint(shown)


def test_the_librarys_switches_are_settings(active):
    import pymupdf

    from shims.libraries.pymupdf import _settings

    assert _settings() == {}
    pymupdf.TOOLS.set_small_glyph_heights(True)
    try:
        assert _settings() == {"pymupdf.small_glyph_heights": True}
    finally:
        pymupdf.TOOLS.set_small_glyph_heights(False)


def test_a_subclass_keeps_its_type_and_attributes(active):
    import pymupdf

    class Tagged(pymupdf.Document):
        def __init__(self, tag):
            super().__init__(write())
            self.tag = tag

    assert_subclass_travels(Tagged, texts)


def test_resolving_names_leaves_the_key(active):
    made = document()
    before = shims.fingerprint(made)
    assert made.resolve_names() == {}
    assert shims.fingerprint(made) == before
