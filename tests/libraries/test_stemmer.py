import pytest

from shims.testing import check

from ..support import needs

pytestmark = needs("Stemmer")
STORED = {
    "stemmer": ("stemmer('porter')", "stems(x)"),
}


def stemmer(algorithm="english", **options):
    import Stemmer

    return Stemmer.Stemmer(algorithm=algorithm, **options)


def resized():
    made = stemmer()
    made.maxCacheSize = 0
    return made


def stems(stemmer):
    return stemmer.stemWords(["generously", "running", "Häuser"]), stemmer.maxCacheSize


def test_without_shims_a_stemmer_does_not_pickle(project):
    done = project.python("-c", "import Stemmer, pickle; pickle.dumps(Stemmer.Stemmer('english'))", status=1)
    assert "TypeError" in done.stderr


def test_the_algorithm_and_cache_size_count_and_travel():
    check(stemmer, use=stems, different=[lambda: stemmer("porter"), lambda: stemmer(maxCacheSize=5), resized])


def test_a_subclass_keeps_its_type_and_attributes(project):
    script = """
        import shims.auto, pickle, Stemmer

        class Sparing(Stemmer.Stemmer):
            def __init__(self, keep):
                super().__init__("english")
                self.keep = keep

            def __call__(self, word):
                return word if word == self.keep else self.stemWord(word)

        assert shims.fingerprint(Sparing("running")) != shims.fingerprint(Sparing("cats"))
        copy = pickle.loads(pickle.dumps(Sparing("running")))
        print(copy("running"), copy("cats"))
    """
    assert project.run(script) == "running cat"


@pytest.mark.parametrize("action", ["pickle.dumps", "shims.fingerprint"])
def test_a_stemmer_made_before_activation_is_refused_with_the_fix(project, action):
    script = f"import Stemmer, pickle; s = Stemmer.Stemmer('english'); import shims.auto; {action}(s)"
    assert "Move `import shims.auto` above" in project.python("-c", script, status=1).stderr
