import auditor


def test_the_demo_finds_the_shortcut_that_it_planted(tmp_path):
    results, truth = auditor.run_demo(tmp_path, count=1500)
    brighter = results.tests[0]
    assert truth["brighter"] > 0.1
    assert brighter.verdict == "fail"
    assert brighter.bias.low < truth["brighter"] < brighter.bias.high
    assert (tmp_path / "pictures.pdf").exists()
