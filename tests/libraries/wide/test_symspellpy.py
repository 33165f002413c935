import shims
from shims.testing import check

from . import needs

pytestmark = needs("symspellpy")


def speller(words=("fox", "fix", "quick"), count=1, algorithm="DAMERAU_OSA", **options):
    from symspellpy import SymSpell, editdistance

    comparer = editdistance.EditDistance(editdistance.DistanceAlgorithm[algorithm])
    made = SymSpell(distance_comparer=comparer, **options)
    for word in words:
        made.create_dictionary_entry(word, count)
    return made


def then(made, change):
    change(made)
    return made


def correct(made):
    return [str(each) for each in made.lookup_compound("qiuck fax quickfox", 1)]


def test_the_index_has_another_order_in_each_process(project):
    script = "import symspellpy; s = symspellpy.SymSpell(); s.create_dictionary_entry('quick', 1); print(*s.deletes)"
    assert project.run(script) != project.run(script)


def test_words_counts_and_options_count_and_use_does_not():
    different = [
        lambda: speller(("fix", "fox", "quick")),  # the first wins a tie
        lambda: speller(count=2),
        lambda: speller(algorithm="LEVENSHTEIN"),
        lambda: speller(prefix_length=3),
        lambda: then(speller(), lambda made: made.delete_dictionary_entry("fox")),
        lambda: then(speller(), lambda made: made.bigrams.update({"quick fox": 3})),
        lambda: then(speller(), lambda made: made.deletes["fx"].reverse()),
    ]
    check(speller, use=correct, different=different)


def test_past_corrections_count_for_code_that_reads_them():
    used = speller()

    def keys():
        return shims.fingerprint(lambda: correct(used)), shims.fingerprint(lambda: used.replaced_words)

    before = keys()
    correct(used)
    assert used.replaced_words and used.distance_comparer._distance_comparer._base_char_1_costs
    assert keys()[0] == before[0] and keys()[1] != before[1]
