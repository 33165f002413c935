import io
import os
import pickle
import zipfile
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs

pytestmark = needs("rasterio")
active = activated("rasterio")
STORED = {"reader": ("reader()", "x.read().tolist()"), "warped": ("warped(2)", "x.read().tolist()")}

MOSAIC = """<VRTDataset rasterXSize="4" rasterYSize="4"><GeoTransform>0,1,0,9,0,-1</GeoTransform>
<VRTRasterBand dataType="Byte" band="1"><SimpleSource><SourceFilename relativeToVRT="1">{}</SourceFilename>
</SimpleSource></VRTRasterBand></VRTDataset>"""
SIDECAR = '<PAMDataset><PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand></PAMDataset>'


def write(value=1, name="a.tif"):
    import numpy
    import rasterio

    grid = {"width": 4, "height": 4, "crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 0, 0, -1, 9)}
    with rasterio.open(name, "w", driver="GTiff", count=1, dtype="uint8", **grid) as written:
        written.write(numpy.full((1, 4, 4), value, "uint8"))
        written.build_overviews([2])
    return name


def reader(value=1, through=str, **options):
    import rasterio

    return rasterio.open(through(write(value)), **options)


def with_sidecar(name):
    Path(f"{name}.aux.xml").write_text(SIDECAR)
    return name


def nested(name):
    Path("inner.vrt").write_text(MOSAIC.format(name))
    Path("outer.vrt").write_text(MOSAIC.format("inner.vrt"))
    return "outer.vrt"


def warped(width):
    from rasterio.vrt import WarpedVRT

    return WarpedVRT(reader(), crs="EPSG:4326", width=width, height=2)


def pixels(dataset):
    return dataset.read().tolist(), dataset.nodata, tuple(dataset.transform)


def test_without_shims_a_reader_does_not_pickle(project):
    write(name=project.root / "a.tif")
    code = "import rasterio, pickle; pickle.dumps(rasterio.open('a.tif'))"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_a_reader_counts_by_all_its_files_and_its_options_and_travels():
    others = [
        lambda: reader(2, Path),
        lambda: reader(overview_level=0),
        lambda: reader(through=with_sidecar),
        lambda: reader(through=nested),
        lambda: reader(2, nested),
        lambda: reader(through="GTIFF_DIR:2:{}".format),
        lambda: reader(3, lambda name: io.BytesIO(Path(name).read_bytes())),
        lambda: warped(2),
        lambda: warped(3),
    ]
    check(reader, use=pixels, different=others)


def test_the_file_is_found_after_leaving_its_folder(active):
    opened = reader()
    key = shims.fingerprint(opened)
    os.chdir("..")
    assert (pixels(copied(opened)), shims.fingerprint(opened)) == (pixels(opened), key)


def test_what_a_copy_could_not_match_is_refused(active):
    opened = reader()
    os.replace(write(2, "b.tif"), "a.tif")
    assert_refused(opened, "changed or was removed")
    opened.close()
    assert_refused(opened, "closed")
    with reader(mode="r+") as written:
        assert_refused(written, "open for writing")


def test_a_sidecar_that_came_later_stops_the_copy(active):
    data = pickle.dumps(reader())
    with_sidecar("a.tif")
    with pytest.raises(shims.ShimsError, match="other files lie with"):
        pickle.loads(data)


def test_a_subclass_keeps_its_type_and_attributes(active):
    import rasterio

    class Tagged(rasterio.DatasetReader):
        def __init__(self, tag):
            super().__init__("a.tif")
            self.tag = tag

    write()
    assert_subclass_travels(Tagged, pixels)


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_an_overview_of_a_plain_picture_travels(active):
    import numpy
    import rasterio

    with rasterio.open("plain.tif", "w", driver="GTiff", width=4, height=4, count=1, dtype="uint8") as written:
        written.write(numpy.full((1, 4, 4), 5, "uint8"))
        written.build_overviews([2])
    opened = rasterio.open("plain.tif", overview_level=0)
    assert copied(opened).read(1).tolist() == [[5, 5], [5, 5]]
    assert shims.fingerprint(copied(opened)) == shims.fingerprint(opened)


def test_a_raster_in_a_local_archive_counts_and_travels(active):
    import rasterio

    def zipped(value):
        with zipfile.ZipFile(f"{value}.zip", "w") as archive:
            archive.write(write(value))
        return rasterio.open(f"zip://{os.getcwd()}/1.zip!/a.tif" if value == 1 else f"/vsizip/{value}.zip/a.tif")

    first, second = zipped(1), zipped(2)
    data, expected, key = pickle.dumps(first), pixels(first), shims.fingerprint(first)
    assert key != shims.fingerprint(second)
    other, others_pixels = pickle.dumps(second), pixels(second)
    os.chdir("..")
    assert pixels(pickle.loads(other)) == others_pixels
    assert (pixels(pickle.loads(data)), shims.fingerprint(pickle.loads(data))) == (expected, key)


def test_a_setting_of_gdal_that_moves_the_grid_counts_and_stops_a_copy(active):
    import rasterio

    with rasterio.open(write(), "r+") as written:
        written.update_tags(AREA_OR_POINT="Point")
    with rasterio.Env(GTIFF_POINT_GEO_IGNORE=True):
        shifted = rasterio.open("a.tif")
        data, key = pickle.dumps(shifted), shims.fingerprint(shifted)
    assert shifted.transform != rasterio.open("a.tif").transform
    assert key != shims.fingerprint(rasterio.open("a.tif"))
    with pytest.raises(shims.ShimsError, match="another grid"):
        pickle.loads(data)
