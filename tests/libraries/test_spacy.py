import copy
import pickle
import pickletools

import pytest

import shims
from shims.testing import check

from ..support import needs

pytestmark = [needs("spacy"), pytest.mark.filterwarnings(r"ignore:\[W108")]
STORED = {
    "edited": ("blank(unstop, thorough_special_cases)", "annotate(x)"),
    "vectors": ("blank(lower_case_vectors).vocab.vectors", "x.attr, x.shape"),
    "span": ("noted(document())[1:3]", "x.text, x.doc.user_data['subject'].text"),
    "morphology": ("document()[0].morph", "str(x)"),
}

TEXT = "The quokkas were wombling in New York City, weren't they?"
ANNOTATIONS = {
    "tags": ["N", "V", "N"],
    "lemmas": ["cat", "chase", "mouse"],
    "morphs": ["Number=Plur", "", "Number=Plur"],
    "heads": [1, 1, 1],
    "deps": ["nsubj", "ROOT", "obj"],
    "entities": ["U-ANIMAL", "O", "U-ANIMAL"],
}


def blank(*changes, language="en"):
    import spacy

    nlp = spacy.blank(language)
    for change in changes:
        change(nlp)
    return nlp


def examples(nlp):
    from spacy.training import Example

    return [Example.from_dict(nlp.make_doc("Cats chase mice"), ANNOTATIONS)]


def document(word="chase"):
    from spacy.tokens import Doc
    from spacy.vocab import Vocab

    annotations = {name.replace("entities", "ents"): values for name, values in ANNOTATIONS.items()}
    doc = Doc(Vocab(), words=["Cats", word, "mice"], **{**annotations, "ents": ["B-ANIMAL", "O", "B-ANIMAL"]})
    doc.tensor = doc.to_array(["LENGTH", "HEAD"]).astype("int64").astype("float32")
    return doc


def noted(doc):
    doc.user_data["subject"] = doc[:1]
    return doc


def trained(seed=0):
    """One component of each kind, as in a released pipeline."""
    import spacy
    from spacy.lookups import Lookups

    spacy.util.fix_random_seed(seed)
    nlp = blank()
    small = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 8, "depth": 1, "embed_size": 20}
    nlp.add_pipe("tok2vec", config={"model": small})
    listener = {"model": {"tok2vec": {"@architectures": "spacy.Tok2VecListener.v1", "width": 8}}}
    for name in ("tagger", "morphologizer", "ner"):
        nlp.add_pipe(name, config=listener)
    nlp.add_pipe("parser", config={**listener, "min_action_freq": 1})
    nlp.add_pipe("trainable_lemmatizer", config={**listener, "min_tree_freq": 1})
    nlp.initialize(lambda: examples(nlp))
    nlp.update(examples(nlp))
    nlp.add_pipe("attribute_ruler").add([[{"LOWER": "quokkas"}]], {"POS": "NOUN"})
    tables = Lookups()
    tables.add_table("lemma_rules", {"noun": [["s", ""]]})
    nlp.add_pipe("lemmatizer", config={"mode": "rule", "overwrite": True}).initialize(lookups=tables)
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "CITY", "pattern": "New York City"}])
    nlp.add_pipe("span_ruler").add_patterns([{"label": "PET", "pattern": [{"LOWER": "quokkas"}]}])
    norms = Lookups()
    norms.add_table("lexeme_norm", {"wombling": "walking"})
    nlp.vocab.lookups = norms
    return nlp


def loaded(folder="model"):
    import spacy

    trained().to_disk(folder)
    return spacy.load(folder, disable=["ner"])


def annotate(nlp):
    doc = nlp(TEXT)
    tokens = [(t.text, t.norm_, t.tag_, t.lemma_, t.dep_, t.ent_type_, t.is_stop, t.vector.tolist()) for t in doc]
    return tokens, [span.text for spans in doc.spans.values() for span in spans]


def unstop(nlp):
    nlp.vocab["The"].is_stop = False


def renorm(nlp):
    nlp.vocab["quokkas"].norm_ = "wallabies"


def lower_case_vectors(nlp):
    import numpy
    from spacy.vectors import Vectors

    nlp.vocab.vectors = Vectors(data=numpy.ones((1, 2), "f"), keys=["the"], attr="LOWER")


def floret_vectors(nlp):
    import numpy
    from spacy.vectors import Vectors

    nlp.vocab.vectors = Vectors(data=numpy.arange(20, dtype="f").reshape(10, 2), mode="floret", minn=2, maxn=3)


def thorough_special_cases(nlp):
    nlp.tokenizer.faster_heuristics = False


def vector(value):
    def change(nlp):
        import numpy

        nlp.vocab.set_vector("quokkas", numpy.full(2, value, "f"))

    return change


def test_without_shims_use_moves_the_hash_and_a_copy_loses_edits(project):
    script = """
        import pickle, spacy
        nlp = spacy.blank("en")
        nlp.vocab["the"].is_stop = False
        before = pickle.dumps(nlp)
        nlp("quokkas")
        print(pickle.dumps(nlp) != before, pickle.loads(before).vocab["the"].is_stop)
    """
    assert project.run(script) == "True True"


def test_pipelines_count_and_travel_with_what_spacy_s_own_pickle_loses():
    edits = (unstop, renorm, lower_case_vectors, floret_vectors, thorough_special_cases)
    others = [
        loaded,
        lambda: blank(language="xx"),
        *(lambda edit=edit: blank(edit, language="xx") for edit in edits[1:]),
    ]
    check(trained, use=annotate, different=[*others, lambda: blank(unstop)])


@pytest.fixture
def active():
    shims.install("spacy")


def test_weights_and_the_state_of_each_component_count(active):
    nlp = trained()
    assert shims.fingerprint(nlp) == shims.fingerprint(trained()), "the layers' numbers must not count"
    changes = [
        lambda: nlp.update(examples(nlp), exclude=["attribute_ruler", "lemmatizer"]),
        lambda: nlp.get_pipe("tagger").model.get_ref("softmax").get_param("b").fill(1),
        lambda: nlp.get_pipe("ner").add_label("PLANT"),
        lambda: nlp.disable_pipe("parser"),
        lambda: nlp.get_pipe("entity_ruler").add_patterns([{"label": "CITY", "pattern": "Perth"}]),
        lambda: nlp.get_pipe("span_ruler").add_patterns([{"label": "PET", "pattern": [{"LOWER": "cats"}]}]),
        lambda: nlp.get_pipe("attribute_ruler").add([[{"LOWER": "they"}]], {"POS": "PRON"}),
        lambda: nlp.get_pipe("lemmatizer").lookups.get_table("lemma_rules").set("verb", [["ing", "e"]]),
        lambda: nlp.tokenizer.add_special_case("wombling", [{"ORTH": "womb"}, {"ORTH": "ling"}]),
        lambda: setattr(nlp.tokenizer, "infix_finditer", None),
        lambda: nlp.vocab.add_flag(str.isupper),
        lambda: vector(1)(nlp),
        lambda: vector(2)(nlp),
        lambda: unstop(nlp),
    ]
    keys = [shims.fingerprint(nlp)]
    for index, change in enumerate(changes):
        change()
        keys.append(shims.fingerprint(nlp))
        assert len(set(keys)) == len(keys), f"change {index} went unseen"


def test_use_and_inspection_change_a_pipeline_but_not_its_fingerprint(active, tmp_path):
    import spacy

    nlp = trained()
    lemmatizer, listener = nlp.get_pipe("lemmatizer"), nlp.get_pipe("tok2vec").listeners[0]

    def noise():
        held = len(nlp.vocab.strings), len(lemmatizer.cache), repr(nlp._meta), repr(nlp._config)
        return (*held, nlp._optimizer, listener._batch_id)

    key, before, result = shims.fingerprint(nlp), noise(), annotate(nlp)
    nlp.to_disk(tmp_path / "a")
    nlp._optimizer = None
    listener.receive(1, [], None)
    assert [old != new for old, new in zip(before, noise())] == [True] * len(before)
    assert annotate(nlp) == result and shims.fingerprint(nlp) == key

    nlp.to_disk(tmp_path / "b")
    first, second = spacy.load(tmp_path / "a"), spacy.load(tmp_path / "b")
    assert first.path != second.path and shims.fingerprint(first) == shims.fingerprint(second)


def test_labels_and_indexes_that_no_result_depends_on_do_not_count(active):
    from spacy.lookups import Table
    from thinc.api import Shim

    nlp = trained()
    key, result = shims.fingerprint(nlp), annotate(nlp)
    nlp.vocab.writing_system, nlp.vocab.cfg, nlp.vocab.vectors.name = {}, {}, "renamed"
    nlp.get_pipe("ner").moves.cfg["neg_key"] = "wrong"
    nlp.get_pipe("lemmatizer")._validated = False
    nlp.vocab.lookups.get_table("lexeme_norm").bloom.add(1)
    assert shims.fingerprint(nlp) == key and annotate(nlp) == result
    assert shims.fingerprint(Shim(None)) == shims.fingerprint(Shim(None))
    assert shims.fingerprint(Table("t", {"a": 1})) != shims.fingerprint(Table("t", {"a": 2}))


def test_the_strings_count_for_code_that_reads_them(active):
    nlp = blank(language="xx")

    def is_known(word):
        return word in nlp.vocab.strings

    before = shims.fingerprint(is_known)
    nlp("quokkas")
    assert shims.fingerprint(is_known) != before


def test_a_lemma_that_only_the_cache_still_gives_counts(active):
    used, fresh = trained(), trained()
    annotate(used)
    for nlp in (used, fresh):
        nlp.get_pipe("lemmatizer").lookups.get_table("lemma_rules").set("noun", [["as", ""]])
    assert annotate(used) != annotate(fresh) and shims.fingerprint(used) != shims.fingerprint(fresh)


def test_the_code_of_components_and_extensions_counts(active):
    from spacy import Language
    from spacy.tokens import Token

    def key(component):
        Language.component("mine", func=component)
        return shims.fingerprint(blank(lambda nlp: nlp.add_pipe("mine"), language="xx"))

    # On a line each, or spaCy takes them for one function.
    first = key(lambda doc: doc)
    assert key(lambda doc: doc) == first
    assert key(lambda doc: doc[:1].as_doc()) != first
    nlp, keys = blank(language="xx"), set()
    try:
        for getter in (lambda token: token.text, lambda token: token.lower_):
            Token.set_extension("mine", getter=getter, force=True)
            keys.add(shims.fingerprint(nlp))
    finally:
        Token.remove_extension("mine")
    assert len(keys) == 2


def test_a_matcher_s_greed_counts_and_travels(active):
    from spacy.matcher import Matcher

    nlp = blank(language="xx")
    plain, greedy = Matcher(nlp.vocab), Matcher(nlp.vocab)
    plain.add("TITLE", [[{"IS_TITLE": True, "OP": "+"}]])
    greedy.add("TITLE", [[{"IS_TITLE": True, "OP": "+"}]], greedy="LONGEST")
    assert shims.fingerprint(plain) != shims.fingerprint(greedy)
    assert pickle.loads(pickle.dumps(greedy))(nlp(TEXT)) == greedy(nlp(TEXT)) != plain(nlp(TEXT))


def test_a_subclass_s_attributes_count(active):
    from spacy.matcher import PhraseMatcher

    class Limited(PhraseMatcher):
        pass

    vocab = blank(language="xx").vocab
    first, second = Limited(vocab), Limited(vocab)
    first.limit, second.limit = 1, 2
    assert shims.fingerprint(first) != shims.fingerprint(second)


def test_an_ordinary_pipeline_s_pickle_does_not_need_shims(active, tmp_path):
    nlp = loaded(tmp_path)
    names = {value for _, value, _ in pickletools.genops(pickle.dumps((nlp, nlp(TEXT)))) if isinstance(value, str)}
    assert "spacy.vocab" in names and not any(name.startswith("shims") for name in names)


@needs("sudachipy", "sudachidict_core")
def test_a_replaced_sudachi_tokenizer_counts_and_travels(active):
    import sudachipy

    shims.install("sudachipy")
    nlp = blank(language="ja")
    before = shims.fingerprint(nlp)
    assert shims.fingerprint(copy.deepcopy(nlp)) == before
    nlp.tokenizer.tokenizer = sudachipy.Dictionary().create("C")
    assert shims.fingerprint(nlp) != before
    assert len(pickle.loads(pickle.dumps(nlp))("国家公務員")) == 1


def test_views_count_by_their_place_and_document_and_travel():
    def span(**options):
        from spacy.tokens import Span

        return Span(document(), 0, 2, **options)

    def use(view):
        if not hasattr(view, "doc"):
            return getattr(view, "text", None) or (str(view), view.key, view.get("Number"))
        marks = [getattr(view, name, None) for name in ("i", "start_char", "label_", "kb_id_", "id_", "lemma_", "dep_")]
        return view.text, view.sent.text, view.vector.tolist(), float(view.vector_norm), marks

    different = [
        lambda: document()[0],
        lambda: document("fear")[2],
        span,
        lambda: span(label="EVENT"),
        lambda: span(kb_id="Q1"),
        lambda: span(span_id="first"),
        lambda: span(vector=document().tensor[0]),
        lambda: span(vector_norm=7.0),
        lambda: document().ents[1],
        lambda: noted(document())[:2],
        lambda: document()[0].morph,
        lambda: document()[1].morph,
        lambda: blank()("unset")[0].morph,
        lambda: document()[0].lex,
    ]
    check(lambda: document()[2], use=use, different=different)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda obj: pickle.loads(pickle.dumps(obj))])
def test_copied_views_share_their_document_also_with_its_extensions(duplicate):
    shims.install("spacy")
    doc = noted(document())
    with pytest.raises(NotImplementedError, match="E111"):
        doc[0].__reduce__()
    token, span = duplicate([doc[0], doc[1:]])
    assert token.doc is span.doc is span.doc.user_data["subject"].doc is not doc and token.head == span.root


def test_a_document_whose_extensions_hold_no_view_keeps_its_own_pickle():
    shims.install("spacy")
    doc = document()
    doc.user_data["note"] = lambda: 1
    assert b"shims" not in pickle.dumps(doc[0])


def test_a_view_that_a_merge_left_outside_its_document_is_refused():
    shims.install("spacy")
    doc = document()
    views = doc[2], doc[1:]
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[:2])
    for view in views:
        with pytest.raises(shims.ShimsError, match="outside its document"):
            pickle.dumps(view)
