import os
import pickle
import shutil

import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("tantivy")
active = activated("tantivy")
STORED = {"searcher": ("index().searcher()", "use(x)"), "index": ("index()", "use(x)")}


def analyzer(language="english"):
    from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

    return TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.stemmer(language)).build()


def schema(field="body"):
    import tantivy

    return tantivy.SchemaBuilder().add_text_field(field, stored=True, tokenizer_name="own").build()


def add(index, text):
    import tantivy

    writer = index.writer(15_000_000, 1)
    writer.add_document(tantivy.Document(body=text))
    writer.commit()
    writer.wait_merging_threads()


def index(text="the fox runs", language="english", reopened=False):
    import tantivy

    os.mkdir("index")
    made = tantivy.Index(schema(), path="index")
    made.register_tokenizer("own", analyzer())
    add(made, text)
    made = tantivy.Index.open("index") if reopened else made
    made.register_tokenizer("own", analyzer(language))
    made.reload()
    return made


def use(obj):
    if hasattr(obj, "analyze"):
        return obj.analyze("running foxes")
    return (
        obj.searcher().search(obj.parse_query("running", ["body"])).count if hasattr(obj, "searcher") else obj.num_docs
    )


def test_without_shims_an_index_does_not_pickle(project):
    code = "import pickle, tantivy as t; pickle.dumps(t.Index(t.SchemaBuilder().build()))"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_an_index_counts_by_its_documents_and_analyzers_and_travels():
    indexes = [lambda: index("the dog", reopened=True), lambda: index(language="german"), lambda: index().searcher()]
    check(index, use=use, different=[*indexes, analyzer, lambda: analyzer("german")])


def test_a_commit_counts_and_outdates_a_searcher(active):
    growing = index()
    key, searcher = shims.fingerprint(growing), growing.searcher()
    add(growing, "it runs")
    assert shims.fingerprint(growing) != key and use(copied(growing)) == use(growing) == 2
    assert_refused(searcher, "may not see")


def test_a_manual_reader_that_is_behind_is_refused(active):
    behind = index()
    behind.config_reader(reload_policy="Manual")
    add(behind, "it runs")
    assert_refused(behind, "Call reload")
    behind.reload()
    assert use(copied(behind)) == 2


def test_what_cannot_be_opened_again_is_refused(active):
    import tantivy

    removed = index()
    assert_refused(removed.writer(15_000_000, 1), "lock for writing")
    shutil.rmtree("index")
    assert_refused(removed, "removed or replaced")
    assert_refused(tantivy.Index(schema()), "in memory")
    assert b"shims" not in pickle.dumps(schema())
