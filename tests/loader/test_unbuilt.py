"""What a pool's task gets in place of an object that could not be rebuilt."""


def test_an_object_that_a_pool_cannot_rebuild_is_passed_on_whole(project):
    script = """
        import lexicon, multiprocessing, os, shims
        model = lexicon.Lexicon("driver/words.txt")
        model.note = "kept"
        os.rename("driver", "elsewhere")
        def hand_back(held):
            return held, repr(held[0])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            os.environ["SHIMS_PATH"] = "elsewhere"  # for the driver alone
            (returned, method), seen = pool.apply_async(hand_back, [(model, model.look_up)]).get(120)
        print("is missing" in seen, returned.note, method("c"))
    """
    assert project.run(script) == "True kept 2"


def test_every_use_gives_the_reason(project):
    script = """
        import json, lexicon, multiprocessing, os
        model = lexicon.Lexicon("driver/words.txt")
        os.unlink("driver/words.txt")
        uses = [
            "held.look_up('a')", "held('a')", "held['a']", "len(held)", "list(held)", "bool(held)", "str(held)",
            "held == 1", "open(held)", "setattr(held, 'a', 1)", "hasattr(held, 'a')",
            "isinstance(held, lexicon.Lexicon)", "lexicon.Lexicon.look_up(held, 'a')", "str.upper(held)",
        ]
        def attempt(use, held):
            try:
                eval(use)
            except Exception as error:
                return None if "cannot rebuild lexicon.Native" in str(error) else f"{use}: {error}"
            return use
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(json.dumps(list(filter(None, pool.starmap_async(attempt, [(use, model) for use in uses]).get(120)))))
    """
    assert project.run(script) == []
