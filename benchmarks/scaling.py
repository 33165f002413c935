"""Whether each shim's cost grows with its data and no faster: `python benchmarks/scaling.py [LIBRARY ...]`.

Each case is made at one size and at ten times that. A cell has the least CPU time at the larger size, its ratio to the
time at the smaller, and the peak of extra resident memory. A ratio far above 10 is a fault. A case whose library is
missing is left out, so run this in the environments of both `nox -s current` and `nox -s wide`. Linux only.
"""

import importlib
import importlib.util
import os
import pickle
import sys
import tempfile
import time
from pathlib import Path

from measure import extra_megabytes

import shims
import shims.auto

CASES = []


def case(module, what, size):
    """Register a function that takes the imported module and a size, and makes an object."""

    def register(make):
        CASES.append((module, what, size, make))
        return make

    return register


def words(count):
    return [f"w{number * 7919:x}" for number in range(count)]


def vectors(count, width=64):
    import numpy

    return numpy.random.default_rng(0).random((count, width), "float32")


def filled(container, add, items):
    for item in items:
        add(container, item)
    return container


def xml(etree, count):
    return etree.XML("<r>" + "<a k='v'>text</a>" * count + "</r>")


def archive(zipfile, count):
    with zipfile.ZipFile("a.zip", "w") as file:
        filled(file, lambda file, name: file.writestr(name, name * 20), words(count))
    return zipfile.ZipFile("a.zip")


def document(spacy, count):
    return spacy.blank("en")(" ".join(words(count)))


def pdf(pymupdf, count):
    made = filled(pymupdf.open(), lambda file, word: file.new_page().insert_text((50, 50), word), words(count))
    return pymupdf.open(stream=made.tobytes())


def hdf5(h5py, count):
    with h5py.File("a.h5", "w") as file:
        file.update(zip(words(count), vectors(count, 1000)))
    return h5py.File("a.h5")


def groups(zarr, count):
    return filled(zarr.group(), lambda group, name: group.create_array(name, data=vectors(100)), words(count))


# The objects that hold the data


case("numpy", "a strided array", 40_000)(lambda _, n: vectors(n)[:, ::2])
case("pandas", "a frame of many columns", 500)(lambda pd, n: pd.DataFrame(vectors(100, n)))
case("pandas", "a frame of many rows", 20_000)(lambda pd, n: pd.DataFrame(vectors(n)).assign(word=words(n)))
case("pyarrow", "a column of images", 100)(lambda pa, n: pa.array([os.urandom(100_000) for _ in range(n)]))
case("pyarrow", "a dictionary column", 100_000)(lambda pa, n: pa.array(words(n)).dictionary_encode())
case("pyarrow", "many chunks", 2000)(lambda pa, n: pa.chunked_array([range(100)] * n))
case("polars", "a frame", 20_000)(lambda pl, n: pl.DataFrame(vectors(n)).with_columns(word=pl.Series(words(n))))
case("polars", "a lazy frame", 20_000)(lambda pl, n: pl.DataFrame(vectors(n)).lazy().head(n - 1))
case("datasets", "a dataset", 20_000)(lambda ds, n: ds.Dataset.from_dict({"word": words(n), "vector": vectors(n)}))
case("torch", "many layers", 200)(lambda torch, n: torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(n))))
case("scipy.spatial", "a tree", 20_000)(lambda spatial, n: spatial.KDTree(vectors(n, 8)))
case("scipy.sparse", "a matrix", 20_000)(lambda sparse, n: sparse.csr_matrix(vectors(n)))
case("sklearn.feature_extraction.text", "a vectorizer", 10_000)(lambda text, n: text.TfidfVectorizer().fit(words(n)))
case("sklearn.neighbors", "a tree", 20_000)(lambda neighbors, n: neighbors.KDTree(vectors(n, 8)))
case("tokenizers", "a vocabulary", 20_000)(
    lambda tk, n: tk.Tokenizer(tk.models.WordLevel(dict(zip(words(n), range(n))), "w0"))
)
case("spacy", "a document", 2000)(document)
case("faiss", "an index", 40_000)(lambda faiss, n: filled(faiss.IndexFlatL2(64), faiss.IndexFlatL2.add, [vectors(n)]))
case("usearch.index", "an index", 1000)(
    lambda index, n: filled(index.Index(ndim=64), lambda x, all: x.add(None, all), [vectors(n)])
)
case("rtree.index", "an index", 2000)(lambda index, n: index.Index((i, (i, i, i + 1, i + 1), None) for i in range(n)))
case("shapely", "a tree", 2000)(lambda shapely, n: shapely.STRtree(shapely.points(vectors(n, 2))))
case("shapely", "a line", 100_000)(lambda shapely, n: shapely.LineString(vectors(n, 2)))
case("networkx", "a graph", 5000)(lambda nx, n: nx.path_graph(n))
case("ahocorasick", "an automaton", 10_000)(
    lambda aho, n: filled(aho.Automaton(), lambda x, word: x.add_word(word, word), words(n))
)
case("gensim.corpora", "a dictionary", 10_000)(lambda corpora, n: corpora.Dictionary([words(n)]))
case("gensim.models", "word vectors", 10_000)(
    lambda models, n: filled(models.KeyedVectors(64), lambda x, all: x.add_vectors(all, vectors(n)), [words(n)])
)
case("symspellpy", "a dictionary", 1000)(
    lambda spell, n: filled(spell.SymSpell(), lambda x, word: x.create_dictionary_entry(word, 1), words(n))
)
case("pythainlp.util", "a trie", 5000)(lambda util, n: util.Trie(words(n)))
case("rjieba", "added words", 500)(
    lambda rjieba, n: filled(rjieba.Jieba(), lambda x, w: x.add_word(w, 1, "n"), words(n))
)
case("kiwipiepy", "added words", 500)(lambda kiwi, n: filled(kiwi.Kiwi(), lambda x, w: x.add_user_word(w), words(n)))
case("jieba", "added words", 2000)(lambda jieba, n: filled(jieba.Tokenizer(), jieba.Tokenizer.add_word, words(n)))
case("numba.typed", "a list", 10_000)(lambda typed, n: typed.List(range(n)))
case("lxml.etree", "a document", 2000)(xml)
case("lxml.html", "a page", 2000)(lambda html, n: html.fromstring("<div>" + "<p id=a>text</p>" * n + "</div>"))
case("lark", "a tree", 2000)(lambda lark, n: lark.Tree("all", [lark.Token("WORD", word) for word in words(n)]))
case("jinja2", "a template", 100)(lambda jinja2, n: jinja2.Template("{{ a }} text " * n))
case("jsonschema", "a validator", 1000)(
    lambda js, n: js.Draft7Validator({"properties": {word: {"type": "string"} for word in words(n)}})
)
case("omegaconf", "a config", 300)(lambda conf, n: conf.OmegaConf.create({word: {"a": 1} for word in words(n)}))
case("regex", "a pattern", 500)(lambda regex, n: regex.compile("|".join(words(n))))
case("google.protobuf.struct_pb2", "a message", 5000)(
    lambda pb, n: pb.ListValue(values=[pb.Value(string_value=word) for word in words(n)])
)
case("rdkit.Chem", "a molecule", 200)(lambda chem, n: chem.MolFromSmiles("C" * n))
case("pymupdf", "a document", 30)(pdf)
case("zipfile", "an archive", 1000)(archive)
case("h5py", "a file", 200)(hdf5)
case("zarr", "a group in memory", 20)(groups)
case("sqlite3", "a database in memory", 20_000)(
    lambda sqlite, n: filled(sqlite.connect(":memory:"), lambda x, script: x.executescript(script), [numbers(n)])
)
case("duckdb", "a database in memory", 20_000)(lambda duckdb, n: duckdb.connect().execute(numbers(n)).cursor())


def numbers(count):
    rows = f"with recursive n(i) as (select 1 union all select i + 1 from n where i < {count // 100}) "
    return f"create table t as {rows} select a.i, 'word' || a.i as w from n a, (select * from n limit 100) b"


# Many objects that share a parent


case("numpy", "the rows of an array", 2000)(lambda _, n: list(vectors(n)))
case("pandas", "the rows of a frame", 100)(lambda pd, n: [row for _, row in pd.DataFrame(vectors(n)).iterrows()])
case("pyarrow", "the batches of a table", 50)(lambda pa, n: pa.table({"word": words(n * 10)}).to_batches(10))
case("polars", "the slices of a frame", 50)(lambda pl, n: list(pl.DataFrame({"word": words(n * 10)}).iter_slices(10)))
case("datasets", "the shards of a dataset", 10)(
    lambda ds, n: list(map(ds.Dataset.from_dict({"word": words(n * 100)}).shard, [n] * n, range(n)))
)
case("torch", "the rows of a tensor", 50)(lambda torch, n: list(torch.from_numpy(vectors(n))))
case("spacy", "the tokens of a document", 200)(lambda spacy, n: list(document(spacy, n)))
case("spacy", "the spans of a document", 200)(
    lambda spacy, n: list(map(document(spacy, n).__getitem__, map(slice, range(n), range(1, n + 1))))
)
case("spacy", "the documents of a pipeline", 30)(lambda spacy, n: list(spacy.blank("en").pipe(words(n))))
case("lxml.etree", "the elements of a document", 2000)(lambda etree, n: list(xml(etree, n)))
case("lxml.etree", "the removed elements of a document", 100)(
    lambda etree, n: filled(list(xml(etree, 2 * n))[:n], lambda x, i: x[i].getparent().remove(x[i]), range(n))
)
case("shapely", "the parts of a geometry", 1000)(lambda shapely, n: list(shapely.MultiPoint(vectors(n, 2)).geoms))
case("rdkit.Chem", "many molecules", 200)(lambda chem, n: [chem.MolFromSmiles("CCO") for _ in range(n)])
case("pymupdf", "the pages of a document", 30)(lambda pymupdf, n: list(pdf(pymupdf, n)))
case("zipfile", "the members of an archive", 50)(lambda zipfile, n: list(map(archive(zipfile, n).open, words(n))))
case("h5py", "the datasets of a file", 50)(lambda h5py, n: list(hdf5(h5py, n).values()))
case("zarr", "the arrays of a group", 20)(lambda zarr, n: [array for _, array in sorted(groups(zarr, n).arrays())])
case("jinja2", "the templates of an environment", 30)(
    lambda jinja2, n: list(
        map(jinja2.Environment(loader=jinja2.DictLoader(dict(zip(words(n), words(n))))).get_template, words(n))
    )
)


# Files, and objects that take several steps to make


@case("tarfile", "an archive", 1000)
def tar(tarfile, count):
    with tarfile.open("a.tar", "w") as file:
        filled(file, lambda file, name: file.addfile(tarfile.TarInfo(name)), words(count))
    opened = tarfile.open("a.tar")
    opened.getmembers()
    return opened


@case("numpy", "an npz file", 200)
def npz(numpy, count):
    numpy.savez("a.npz", *vectors(count, 1000))
    return numpy.load("a.npz")


@case("safetensors.numpy", "a file", 200)
def tensors(library, count):
    library.save_file(dict(zip(words(count), vectors(count, 1000))), "a.safetensors")
    return sys.modules["safetensors"].safe_open("a.safetensors", "np")


@case("pyarrow.dataset", "a dataset of CSV files", 30)
def csv_files(library, count):
    for word in words(count):
        Path(f"{word}.csv").write_text("a,b\n1,2\n")
    return library.dataset(os.getcwd(), format="csv")


@case("lmdb", "a database", 20_000)
def database(lmdb, count):
    with lmdb.open("db", map_size=1 << 30) as environment, environment.begin(write=True) as transaction:
        filled(transaction, lambda x, word: x.put(word.encode(), bytes(100)), words(count))
    return lmdb.open("db", readonly=True, lock=False)


@case("soundfile", "a sound", 500_000)
def sound(soundfile, count):
    soundfile.write("a.wav", vectors(count, 1), 16_000)
    return soundfile.SoundFile("a.wav")


@case("faiss", "an index with settings", 20_000)
def inverted(faiss, count):
    index = faiss.index_factory(64, "IVF4,Flat")
    index.train(vectors(1000))
    index.add(vectors(count))
    index.max_codes = 10
    return index


@case("spacy.matcher", "a phrase matcher", 500)
def phrases(matcher, count):
    nlp = sys.modules["spacy"].blank("en")
    return filled(matcher.PhraseMatcher(nlp.vocab), lambda x, word: x.add(word, [nlp(word)]), words(count))


@case("tree_sitter", "a tree", 1000)
def syntax(library, count):
    language = library.Language(importlib.import_module("tree_sitter_python").language())
    return library.Parser(language).parse(b"a = b + 1\n" * count)


@case("pysam", "the reads of a file", 200)
def reads(pysam, count):
    header = pysam.AlignmentHeader.from_references(words(count), [100] * count)
    return [pysam.AlignedSegment.fromstring(f"r\t0\t{w}\t1\t9\t1M\t*\t0\t0\tA\t*", header) for w in words(count)]


@case("sqlalchemy", "the tables of a schema", 30)
def tables(sql, count):
    schema = sql.MetaData()
    return [sql.Table(word, schema, sql.Column("a", sql.Integer)) for word in words(count)]


@case("fsspec", "the files of a folder", 50)
def files(fsspec, count):
    filled(None, lambda _, word: Path(word).write_text(word), words(count))
    return list(fsspec.open_files("w*"))


@case("tantivy", "an index", 2000)
def search(tantivy, count):
    index = tantivy.Index(tantivy.SchemaBuilder().add_text_field("text", stored=True).build(), ".")
    writer = filled(index.writer(), lambda x, word: x.add_document(tantivy.Document(text=word)), words(count))
    writer.commit()
    writer.wait_merging_threads()
    return index


@case("hyperscan", "a database", 100)
def patterns(hyperscan, count):
    database = hyperscan.Database()
    database.compile([word.encode() for word in words(count)])
    return database


@case("rasterio", "an image", 1000)
def image(rasterio, count):
    with rasterio.open("a.tif", "w", width=1000, height=count, count=1, dtype="float32") as file:
        file.write(vectors(count, 1000), 1)
    return rasterio.open("a.tif")


@case("nltk.corpus.reader", "the views of a corpus", 30)
def corpus(reader, count):
    filled(None, lambda _, word: Path(word).write_text(word), words(count))
    sys.modules["nltk"].data.path.append(os.getcwd())
    return list(map(reader.PlaintextCorpusReader(os.getcwd(), "w.*").words, words(count)))


def least_seconds(work):
    times = []
    while len(times) < 5 and sum(times) < 1:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def operations(module, size, make):
    os.chdir(tempfile.mkdtemp(dir="."))
    obj = make(importlib.import_module(module), size)
    data = pickle.dumps(obj)
    return [lambda: shims.fingerprint(obj), lambda: pickle.dumps(obj), lambda: pickle.loads(data)], len(data)


def row(module, what, size, make):
    small, _ = operations(module, size, make)
    small_times = list(map(least_seconds, small))
    large, pickle_size = operations(module, 10 * size, make)
    cells = [module.partition(".")[0], f"{what}, {10 * size:,}", f"{pickle_size / 1e6:,.1f} MB"]
    for work, before in zip(large, small_times):
        after = least_seconds(work)
        cells.append(f"{after * 1000:,.0f} ms, x{after / before:.0f}, +{extra_megabytes(work):,.0f} MB")
    return "| " + " | ".join(cells) + " |"


if __name__ == "__main__":
    print("| Library | Object | Its pickle | fingerprint | dumps | loads |\n" + "|---" * 6 + "|", flush=True)
    for module, *rest in CASES:
        library = module.partition(".")[0]
        if library in (sys.argv[1:] or [library]) and importlib.util.find_spec(library):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                print(row(module, *rest), flush=True)
