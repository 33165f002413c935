import os
import random

import shims

from ..handles import activated, copied
from . import needs
from .servers import assert_all_differ

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or its import asks a server for the latest release

pytestmark = needs("albumentations")
active = activated("albumentations")


def image():
    import numpy

    return numpy.arange(243, dtype="u1").reshape(9, 9, 3)


def fixed(size=8, **options):
    import albumentations as A

    return A.Compose([A.Resize(size, size), A.Sequential([A.Normalize()], p=1)], **options)


def cropping(**options):
    import albumentations as A

    return A.Compose([A.RandomCrop(4, 4), A.HorizontalFlip()], **options)


def test_a_pipeline_that_draws_nothing_keeps_its_key(active):
    import albumentations as A

    for options in ({}, {"seed": 1}, {"bbox_params": A.BboxParams("coco")}):
        pipeline = fixed(**options)
        before, state = shims.fingerprint(pipeline), pipeline.py_random.getstate()
        pipeline(image=image(), masks=[image()], bboxes=[[1, 1, 2, 2]] * ("bbox_params" in options))
        assert pipeline[0].params and pipeline.py_random.getstate() != state
        assert shims.fingerprint(pipeline) == shims.fingerprint(copied(pipeline)) == before
        assert shims.fingerprint(fixed(**options)) == before


def test_options_seeds_and_shared_generators_count(active):
    import numpy

    shared, given, other, reseeded = cropping(seed=1), cropping(), cropping(), cropping()
    for pipeline, seed in [(shared, 1), (given, 1), (other, 2)]:
        pipeline.set_random_state(numpy.random.default_rng(seed), random.Random(seed))
    reseeded[0].py_random.seed(1)
    plain = [fixed(), fixed(7), fixed(p=0.5), cropping(), cropping(seed=1), cropping(seed=2)]
    assert_all_differ(*plain, shared, given, other, reseeded)


def test_each_draw_that_decides_something_changes_the_key(active):
    for pipeline in (cropping(), cropping(seed=1), fixed(p=0.5, seed=1)):
        keys = set()
        for _ in range(3):
            keys.add(shims.fingerprint(pipeline))
            pipeline(image=image())
        assert len(keys) == 3


def test_the_parameters_of_a_replay_count(active):
    import albumentations as A

    def replaying(corner):
        crop = A.RandomCrop(4, 4)
        crop.replay_mode, crop.applied_in_replay, crop.params = True, True, {"crop_coords": (corner, 0, 4, 4)}
        return crop

    assert_all_differ(replaying(0), replaying(1))


def test_a_second_run_hits_a_fixed_step_and_gives_the_rows_and_state_of_a_seeded_one(project):
    script = """
        import shims.auto, albumentations as A, datasets, numpy, os

        image = numpy.arange(243, dtype="u1").reshape(9, 9, 3)
        fixed = A.Compose([A.Resize(4, 4)], bbox_params=A.BboxParams("coco", label_fields=["names"]))
        unseeded = A.Compose([A.RandomCrop(2, 2)])
        seeded, twin = (A.Compose([A.RandomCrop(2, 2), A.HorizontalFlip()], seed=1) for _ in "ab")
        if not os.path.exists("rows"):
            datasets.Dataset.from_dict({"n": range(9)}).save_to_disk("rows")
        rows = datasets.load_from_disk("rows")

        def resize(row):
            print(end="computed" * (row["n"] == 0))
            return {"out": fixed(image=image, bboxes=[[1, 1, 2, 2]], names=[str(row["n"])])["names"]}

        def crops(pipeline):
            def crop(row):
                print(end=" and cropped" * (row["n"] == 0 and is_seeded))
                return {"out": pipeline(image=image)["image"].tolist()}

            is_seeded = pipeline is seeded
            return list(rows.map(crop)["out"])

        rows.map(resize)
        seen = [*crops(seeded), *crops(seeded), seeded(image=image)["image"].tolist()]
        assert seen == [twin(image=image)["image"].tolist() for _ in seen]
        assert crops(unseeded) != crops(unseeded)
    """
    main = project.write("main.py", script)
    assert [project.python(main).stdout for _ in "ab"] == ["computed and cropped and cropped", ""]
