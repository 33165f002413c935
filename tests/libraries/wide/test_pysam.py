import os
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs

pytestmark = needs("pysam")
active = activated("pysam")
STORED = {
    "fasta": ("fasta()", "x.fetch('c')"),
    "variants": ("variants(samples=['T'], taken=1)", "rest(x)"),
    "read": ("next(alignments())", "x.to_string()"),
}

VCF = """##fileformat=VCFv4.2
##contig=<ID=c>
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tS\tT
""" + "".join(f"c\t{place}\t.\tA\tG\t.\t.\t.\tDP\t1\t2\n" for place in (1, 2, 3))


def fasta(bases="ACGTACGT", kind="FastaFile"):
    import pysam

    Path("a.fa").write_text(f">c\n{bases}\n")
    return getattr(pysam, kind)("a.fa")


def alignments(name="a.bam", taken=0, quality=9):
    import pysam

    mode = {"bam": "wb", "sam": "w", "cram": "wc"}[name[2:]]
    options = {"reference_filename": os.fsdecode(fasta().filename)} if mode == "wc" else {}
    with pysam.AlignmentFile(name, mode, header={"SQ": [{"SN": "c", "LN": 8}]}, **options) as written:
        for place in (1, 2, 3):
            line = f"r{place}\t0\tc\t{place}\t{quality}\t2M\t*\t0\t0\tAC\t*"
            written.write(pysam.AlignedSegment.fromstring(line, written.header))
    if mode != "w":
        pysam.index(name)
    return advanced(pysam.AlignmentFile(name, **options), taken)


def compressed_variants():
    import pysam

    Path("a.vcf").write_text(VCF)
    return pysam.tabix_index("a.vcf", preset="vcf", force=True, keep_original=True)


def variants(samples=None, taken=0, is_plain=False, line=None):
    import pysam

    made = pysam.VariantFile(compressed_variants()[: -3 if is_plain else None])
    if samples is not None:
        made.subset_samples(samples)
    if line:
        made.header.add_line(line)
    return advanced(made, taken)


def table(is_parsed=False):
    import pysam

    return pysam.TabixFile(compressed_variants(), parser=pysam.asTuple() if is_parsed else None)


def advanced(file, taken):
    for _ in range(taken):
        next(file)
    return file


def rest(file):
    if hasattr(file, "contigs"):
        return [(type(row).__name__, str(row)) for row in file.fetch("c", 1)]
    if not hasattr(file, "tell"):
        return file.fetch("c", 2)
    start, rows = file.tell(), list(map(str, file))
    file.seek(start)
    return rows


def test_without_shims_a_file_does_not_pickle(project):
    project.write("a.fa", ">c\nAC\n")
    code = "import pysam, pickle; pickle.dumps(pysam.FastaFile('a.fa'))"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_files_count_by_their_content_options_and_place_and_travel():
    others = [lambda: fasta("TTTTTTTT"), lambda: fasta(kind="Fastafile"), table, lambda: table(is_parsed=True)]
    others += [alignments, lambda: alignments(quality=8), lambda: alignments(taken=1), lambda: alignments("a.sam", 1)]
    others += [variants, lambda: variants(["T"], 1), lambda: variants([]), lambda: variants(taken=2, is_plain=True)]
    others += [lambda: variants(line='##INFO=<ID=X,Number=1,Type=Integer,Description="More">')]
    check(fasta, use=rest, different=others)


@pytest.mark.parametrize("make", [alignments, lambda: alignments("a.cram"), variants])
def test_a_copy_has_the_index_after_leaving_the_folder(active, make):
    opened = make()
    os.chdir("..")
    assert len(list(copied(opened).fetch("c", 2, 3))) == len(list(opened.fetch("c", 2, 3))) > 0


def test_after_a_fetch_a_copy_goes_on_where_the_original_does(active):
    opened = alignments()
    key = shims.fingerprint(opened)
    next(opened.fetch("c", 0, 1))
    assert rest(copied(opened)) == rest(opened) and shims.fingerprint(opened) != key


def test_what_a_copy_could_not_match_is_refused(active):
    import pysam

    opened = fasta()
    fasta("TTTTTTTT")
    assert_refused(opened, "changed or was removed")
    opened.close()
    assert_refused(opened, "closed")
    assert_refused(fasta(kind="FastxFile"), "how far")
    assert_refused(alignments("a.cram", 1), "can't be restored")
    with pysam.AlignmentFile("b.bam", "wb", template=alignments()) as written:
        assert_refused(written, "open for writing")
    edited = variants()
    edited.header.formats["DP"].remove_header()
    assert_refused(edited, "header was edited")


def test_what_pysam_makes_by_itself_is_still_an_instance(active):
    import pysam

    assert isinstance(variants().copy(), pysam.VariantFile) and isinstance(fasta(kind="Fastafile"), pysam.FastaFile)
    assert not isinstance(fasta(), (pysam.Fastafile, pysam.VariantFile))


def test_a_subclass_keeps_its_type_and_attributes(active):
    import pysam

    class Tagged(pysam.FastaFile):
        pass

    def make(tag):
        made = Tagged(fasta().filename)
        made.tag = tag
        return made

    assert_subclass_travels(make, rest)


def test_a_read_travels_with_its_header_and_its_tags_as_they_are(active):
    import array

    read = next(alignments())
    read.query_qualities = array.array("B", [30, 31])
    read.set_tag("XF", 0.123456789, "f")
    read.set_tag("XI", 1, "i")
    read.set_tag("XB", array.array("h", [1, -2]))
    twin = copied(read)
    assert (twin.to_string(), str(twin.header)) == (read.to_string(), str(read.header))
    assert twin.get_tags(with_value_type=True) == read.get_tags(with_value_type=True)
    assert shims.fingerprint(twin) == shims.fingerprint(read) != shims.fingerprint(next(alignments()))
